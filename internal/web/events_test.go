package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAReaderCanTellTheEndOfAStreamFromABreak(t *testing.T) {
	text := strings.Repeat("x", 3*pieceBytes)
	for cause, want := range map[error]error{nil: nil, ErrStarting: io.ErrUnexpectedEOF} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			Stream(w, r, func(_ context.Context, out *EventStream) {
				out.End(errors.Join(out.Send("1", "token", text+"\n\u0085\u2028"), cause))
			})
		}))
		defer server.Close()
		reply, err := http.Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		got, err := io.ReadAll(reply.Body)
		if event := "id: 1\nevent: token\ndata: \"" + text + `\n\u0085\u2028"` + "\n\n"; !errors.Is(err, want) || !strings.Contains(string(got), event) {
			t.Errorf("with the cause %v, the reader gets %v after %q", cause, err, strings.ReplaceAll(string(got), text, "TEXT"))
		}
	}
}
