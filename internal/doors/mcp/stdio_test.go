package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/stagebell/stagebell/internal/codec"
)

// Each line that is not blank is either passed on as one message that the SDK reads, or refused.
func FuzzSift(f *testing.F) {
	for _, sent := range []string{"\ufeff" + `{"jsonrpc":"2.0","id":1,"method":"ping"}` + "\r\n\n[]\n\xff", `{"id":"a","method":"m","params":{`, `{"jsonrpc":"2.0","method":"m"}x`} {
		f.Add([]byte(sent))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		var sound, replies bytes.Buffer
		if err := sift(bufio.NewReader(bytes.NewReader(sent)), &sound, &replies); !errors.Is(err, io.EOF) {
			t.Fatalf("%q ends with %v", sent, err)
		}
		left := 0
		for line := range bytes.Lines(sent) {
			if len(bytes.TrimSpace(codec.Unmarked(line))) > 0 {
				left++
			}
		}
		for line := range bytes.Lines(sound.Bytes()) {
			if _, err := jsonrpc.DecodeMessage(line); err != nil || !json.Valid(line) {
				t.Fatalf("%q is passed on: %v", line, err)
			}
			left--
		}
		for line := range bytes.Lines(replies.Bytes()) {
			var refusal struct{ Error jsonrpc.Error }
			if err := json.Unmarshal(line, &refusal); err != nil || refusal.Error.Code == 0 {
				t.Fatalf("%q is refused with %q: %v", sent, line, err)
			}
			left--
		}
		if left != 0 {
			t.Fatalf("of %q, %q is passed on and %q refused", sent, &sound, &replies)
		}
	})
}
