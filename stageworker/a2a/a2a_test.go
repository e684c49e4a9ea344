package a2a_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	protocol "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/a2a"
)

func handler(t *testing.T, url string) stageworker.Handler {
	t.Helper()
	h, err := a2a.New(schemas.Agent{ID: "far", URL: url})
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func call(input string) *stageworker.Call {
	return &stageworker.Call{Summon: schemas.Summon{Key: "key", Token: "token", Input: schemas.Value{Inline: input}}}
}

func TestAgainstAimock(t *testing.T) {
	t.Parallel()
	address := peertools.Aimock(t, `{"a2a": {"agents": [{"name": "clerk",
		"messages": [{"pattern": "greet", "parts": [{"text": "good"}, {"text": "evening"}]}],
		"tasks": [
			{"pattern": "report", "artifacts": [{"parts": [{"text": "al"}, {"text": "pha"}]}, {"parts": [{"text": "beta"}, {"data": {"pages": 2}}]}]},
			{"pattern": "figures", "artifacts": [{"parts": [{"data": {"a": 1}}, {"data": {"b": 2}}]}]},
			{"pattern": "files", "artifacts": [{"parts": [{"raw": "aGk="}, {"url": "https://example.com/f"}, {"text": "end"}]}]}]}]}}`)
	for _, path := range []string{"/a2a", "/a2a/", "/a2a/.well-known/agent-card.json"} {
		for _, c := range []struct{ input, output, data string }{
			{"greet", "good\nevening", "null"},
			{"report", "alpha\n\nbeta", `{"pages":2}`},
			{"figures", `[{"a":1},{"b":2}]`, `[{"a":1},{"b":2}]`},
			{"files", "hi\nhttps://example.com/f\nend", "null"},
		} {
			got, err := handler(t, address+path)(t.Context(), call(c.input))
			if err != nil || got.Output != c.output || schemas.JSON(got.Data) != c.data {
				t.Errorf("%s, %s: got %+v, %v", path, c.input, got, err)
			}
		}
	}
	if _, err := handler(t, address+"/a2a")(t.Context(), call("other")); err == nil || !strings.Contains(err.Error(), "No matching pattern") {
		t.Errorf("the agent's own error came as %v", err)
	}
}

func TestOnlyHTTPAddresses(t *testing.T) {
	for _, url := range []string{"", "file:///card.json", "card.json", "http://", "http://ann:hunter2@host:port"} {
		if _, err := a2a.New(schemas.Agent{ID: "far", URL: url}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestDataIsExactOverBothBindings(t *testing.T) {
	t.Parallel()
	for _, binding := range []protocol.TransportProtocol{protocol.TransportProtocolJSONRPC, protocol.TransportProtocolHTTPJSON} {
		far := newAgent(t, binding)
		far.endings <- ending{state: protocol.TaskStateCompleted, artifact: protocol.NewDataPart(map[string]any{"id": int64(9007199254740993)})}
		got, err := handler(t, far.URL+"/card")(t.Context(), call("x"))
		if want := `{"id":9007199254740993}`; err != nil || schemas.JSON(got.Data) != want || got.Output != want {
			t.Errorf("%s: got %+v, %v", binding, got, err)
		}
	}
}

func TestSecretsGoToTheirOriginAlone(t *testing.T) {
	t.Setenv("FAR_PASS", "secret-pass")
	type seen struct{ user, password, query, header string }
	requests := make(chan seen, 2)
	note := func(r *http.Request) {
		user, password, _ := r.BasicAuth()
		requests <- seen{user, password, r.URL.RawQuery, r.Header.Get("X-Pass")}
	}
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		note(r)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer other.Close()
	home := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		note(r)
		_, _ = w.Write([]byte(`{"supportedInterfaces": [{"url": "` + other.URL + `", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]}`))
	}))
	defer home.Close()

	h, err := a2a.New(schemas.Agent{
		URL:     strings.Replace(home.URL, "//", "//secret-user:secret-word@", 1) + "?key=secret-key",
		Headers: map[string]string{"X-Pass": "${FAR_PASS}"},
	})
	if err != nil {
		t.Fatal(err)
	}
	_, err = h(t.Context(), call("x"))
	if err == nil || !strings.Contains(err.Error(), "502") || strings.Contains(err.Error(), "secret") {
		t.Fatalf("the error is %v", err)
	}
	if first, second := <-requests, <-requests; first != (seen{"secret-user", "secret-word", "key=secret-key", "secret-pass"}) || second != (seen{}) {
		t.Errorf("the origin got %v, and the other host %v", first, second)
	}
}
