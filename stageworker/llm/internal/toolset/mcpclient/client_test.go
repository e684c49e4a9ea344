package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func add(server *mcp.Server, name string, f func(context.Context, *mcp.CallToolRequest) string) {
	server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: f(ctx, request)}}}, nil
		})
}

func newServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ServerOptions{PageSize: 2})
	add(server, "echo", func(_ context.Context, r *mcp.CallToolRequest) string {
		return fmt.Sprintf("%s %s", r.Params.Arguments, r.Params.Meta[keyMeta])
	})
	return server
}

func streamable(server *mcp.Server, stateless bool) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
}

func overHTTP(t *testing.T, handler http.Handler) *Client {
	t.Helper()
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	c, err := HTTP(web.URL, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// use returns the result, or the error after "error: ".
func use(t *testing.T, c *Client, name string) string {
	text, err := c.Call(t.Context(), name, json.RawMessage(`{"id":9007199254740993}`), "k1")
	if err != nil {
		return "error: " + err.Error()
	}
	return text
}

const echoed = `{"id":9007199254740993} k1`

func TestHTTP(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		t.Run(fmt.Sprint("stateless=", stateless), func(t *testing.T) {
			t.Parallel()
			const silence = time.Second
			server := newServer()
			for i := range 5 {
				add(server, fmt.Sprint("slow", i), func(context.Context, *mcp.CallToolRequest) string {
					time.Sleep(2 * silence)
					return "worth the wait"
				})
			}
			c := overHTTP(t, streamable(server, stateless))
			c.silence = silence
			tools, err := c.Tools(t.Context())
			if err != nil || len(tools) != 6 || string(tools[5].Parameters) != `{"properties":{},"type":"object"}` {
				t.Fatalf("%v, %v", tools, err)
			}
			if got := use(t, c, "echo"); got != echoed {
				t.Error(got)
			}
			if got := use(t, c, "slow0"); got != "worth the wait" {
				t.Errorf("a slow server was taken for a hung one: %s", got)
			}
		})
	}
}

func TestLongIntegersInStructuredContentStayExact(t *testing.T) {
	const data = `{"ids":[9007199254740993,-9007199254740995,18446744073709551617],"note":"\"9007199254740993\"","part":0.30000000000000004}`
	server := newServer()
	server.AddTool(&mcp.Tool{Name: "ids", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Found 1234567890123456789."}}, StructuredContent: json.RawMessage(data)}, nil
	})
	for _, plainJSON := range []bool{false, true} {
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{JSONResponse: plainJSON})
		if got := use(t, overHTTP(t, handler), "ids"); got != "Found 1234567890123456789.\n"+data {
			t.Error(got)
		}
	}
}

func TestARedirectDoesNotPassTheQueryOn(t *testing.T) {
	handler := streamable(newServer(), true)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := fmt.Sprint(r.URL, r.Header); strings.Contains(got, "secret") {
			t.Errorf("the other server got %s", got)
		}
		handler.ServeHTTP(w, r)
	}))
	defer other.Close()
	home := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer home.Close()
	c, err := HTTP(home.URL+"?key=secret-key", map[string]string{"X-Api-Key": "secret-key"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if got := use(t, c, "echo"); got != echoed {
		t.Error(got)
	}
}

func TestCancelReachesTheServer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server, stopped := newServer(), make(chan struct{})
	add(server, "wait", func(ctx context.Context, _ *mcp.CallToolRequest) string {
		cancel()
		<-ctx.Done()
		close(stopped)
		return ""
	})
	c := overHTTP(t, streamable(server, false))
	if _, err := c.Call(ctx, "wait", json.RawMessage("{}"), ""); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	<-stopped
	if got := use(t, c, "echo"); got != echoed {
		t.Error(got)
	}
}

func TestAForgottenSessionIsReplacedUnnoticed(t *testing.T) {
	var current atomic.Value
	c := overHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().(http.Handler).ServeHTTP(w, r) }))
	for range 3 {
		current.Store(streamable(newServer(), false))
		if got := use(t, c, "echo"); got != echoed {
			t.Fatal(got)
		}
	}
}

func TestErrorsHideTheSecretsOfTheURL(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer web.Close()
	c, err := HTTP(strings.Replace(web.URL, "//", "//secret-user:secret-word@", 1)+"/mcp?key=secret-key", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if got := use(t, c, "echo"); !strings.Contains(got, web.Listener.Addr().String()) || strings.Contains(got, "secret") {
		t.Error(got)
	}
}

func TestResultsAsText(t *testing.T) {
	for wire, want := range map[string]string{
		`{"structuredContent": {"n": 3}}`: `{"n":3}`,
		`{"isError": true}`:               "error: the tool failed, and did not say why",

		`{"content": [{"type": "text", "text": "Two."}], "structuredContent": {"n": [1, 2]}}`:                                    "Two.\n" + `{"n":[1,2]}`,
		`{"content": [{"type": "text", "text": ""}], "structuredContent": {"result": ""}}`:                                       `{"result":""}`,
		`{"content": [{"type": "text", "text": "No."}], "structuredContent": {"why": 1}, "isError": true}`:                       "error: No.\n" + `{"why":1}`,
		`{"content": [{"type": "text", "text": "{\"b\": 1, \"a\": 2.5}"}], "structuredContent": {"a": 2.5, "b": 1}}`:             `{"b": 1, "a": 2.5}`,
		`{"content": [{"type": "text", "text": "hi"}], "structuredContent": {"result": "hi"}}`:                                   "hi",
		`{"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "1"}], "structuredContent": {"result": ["a", 1]}}`: "a\n1",

		`{"content": [{"type": "audio", "mimeType": "audio/wav", "data": "aGk="}]}`:     "[audio, audio/wav, 2 bytes, not shown]",
		`{"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "hi"}}]}`: "[resource a:b]\nhi",
	} {
		var result mcp.CallToolResult
		if err := json.Unmarshal([]byte(wire), &result); err != nil {
			t.Fatal(err)
		}
		got, err := describe(t.Context(), &result)
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != want {
			t.Errorf("%s gave %q", wire, got)
		}
	}
}
