package toolset_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolset"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

func open(t *testing.T, entries []schemas.Tool, functions ...tool.Tool) map[string]toolset.Tool {
	t.Helper()
	set, err := toolset.Open(entries, t.TempDir(), functions)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	terms := map[string]toolset.Terms{}
	for _, entry := range entries {
		terms[entry.Name] = toolset.Terms{Hidden: entry.With}
	}
	tools, err := set.Tools(t.Context(), terms)
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string]toolset.Tool{}
	for _, each := range tools {
		byName[each.Name] = each
	}
	return byName
}

// run returns the result, or the error after "error: ".
func run(t *testing.T, it toolset.Tool, arguments string) string {
	t.Helper()
	text, err := it.Run(t.Context(), tool.Call{Arguments: json.RawMessage(arguments), Key: "k1", Run: "r1", State: "s1", Attempt: 2})
	if err != nil {
		return "error: " + err.Error()
	}
	return text
}

func TestOpenReportsEveryFault(t *testing.T) {
	scalar := tool.Func("scalar", "", func(context.Context, int) (int, error) { return 0, nil })
	server := []string{"server"}
	faults := map[string][]schemas.Tool{
		`"web.get" is unknown: this worker has scalar, web.fetch`: {{Name: "a", Type: "function", Function: "web.get"}},

		"so take a struct":           {{Name: "b", Type: "function", Function: "scalar"}},
		"allow is only for":          {{Name: "c", Type: "function", Function: "scalar", Allow: []string{"host"}}},
		"with no scheme":             {{Name: "d", Type: "function", Function: "web.fetch", Allow: []string{"http://host"}}},
		"it has no command":          {{Name: "e", Type: "command"}},
		"either a command or a url":  {{Name: "f", Type: "mcp"}},
		"begins with http://":        {{Name: "g", Type: "mcp", URL: "file:///server"}},
		"NOT_SET_HERE, which is not": {{Name: "h", Type: "mcp", Command: server, Env: []string{"NOT_SET_HERE"}}},
		"i: its name is taken":       {{Name: "i", Type: "command", Command: server}, {Name: "i", Type: "command", Command: server}},
		"j__x: its name could clash": {{Name: "j", Type: "mcp", Command: server}, {Name: "j__x", Type: "command", Command: server}},
		"k: its name could clash":    {{Name: "k_", Type: "mcp", Command: server}, {Name: "k", Type: "mcp", Command: server}},
	}
	var all []schemas.Tool
	for _, entries := range faults {
		all = append(all, entries...)
	}
	_, err := toolset.Open(all, "", []tool.Tool{scalar})
	for want := range faults {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from %v", want, err)
		}
	}
}

func TestCommand(t *testing.T) {
	sh := natstest.Program(t, "sh")
	t.Setenv("SHOP_TOKEN", "tok-12345")
	for script, want := range map[string]string{
		`cat; echo $STAGEBELL_KEY $STAGEBELL_RUN $STAGEBELL_STATE $STAGEBELL_ATTEMPT`: "{\"id\":9007199254740993}\nk1 r1 s1 2",

		`echo bad $SHOP_TOKEN >&2; exit 3`: "error: " + sh + ": exit status 3: bad ***",
		`echo $PLACE >&2; exit 3`:          "error: " + sh + ": exit status 3: in ***",
		`yes`:                              "error: the program was stopped, since it printed more than 16 MiB",
		`printf '\377'`:                    "error: " + sh + " succeeded, but its output cannot be given: " + codec.ErrNotText.Error(),
	} {
		it := open(t, []schemas.Tool{{Name: "it", Type: "command", Command: []string{sh, "-c", script}, Env: []string{"PLACE=in ${NO_PLACE:-Brest}"}}})["it"]
		if got := run(t, it, "{\n \"id\": 9007199254740993\n}"); got != want {
			t.Errorf("%s: got %q", script, got)
		}
	}
}

func TestWebFetchNeedsLeaveForLoopback(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("inside")) }))
	defer server.Close()
	tools := open(t, []schemas.Tool{
		{Name: "guarded", Type: "function", Function: "web.fetch"},
		{Name: "allowed", Type: "function", Function: "web.fetch", Allow: []string{"127.0.0.1"}},
	})
	arguments := `{"url": "` + server.URL + `"}`
	if got := run(t, tools["allowed"], arguments); got != "inside" || !tools["allowed"].ReadOnly {
		t.Error(got)
	}
	if got := run(t, tools["guarded"], arguments); !strings.Contains(got, "not in this tool's allow list") {
		t.Error(got)
	}
}

func TestTheReferenceMCPServer(t *testing.T) {
	for _, name := range []string{"OPENAI_API_KEY", "NATS_URL", "ODDLY_NAMED"} {
		t.Setenv(name, "withheld-value")
	}
	t.Setenv("ASKED_TOKEN", "asked-value")
	tools := open(t, []schemas.Tool{
		{Name: "one", Type: "mcp", Command: peertools.MCPServer(t), Env: []string{"ASKED_TOKEN", "MODE=given-value"}},
		{Name: "two", Type: "mcp", Command: peertools.MCPServer(t), Description: "The spare."},
	})
	for _, c := range []struct{ tool, arguments, want string }{
		{"one__echo", `{"message": "ahoy"}`, "Echo: ahoy"},
		{"two__get-sum", `{"a": 2, "b": 5}`, "is 7"},
		{"two__get-sum", `{"a": "two"}`, "error: "},
		{"one__get-tiny-image", `{}`, "[image, image/png, "},
		{"one__get-resource-links", `{"count": 1}`, "[link to resource "},
		{"one__get-env", `{}`, "asked-value"},
		{"one__get-env", `{}`, "given-value"},
	} {
		it, offered := tools[c.tool]
		if !offered {
			t.Fatalf("%s is not among the %d tools", c.tool, len(tools))
		}
		if got := run(t, it, c.arguments); !strings.Contains(got, c.want) || strings.Contains(got, "withheld-value") {
			t.Errorf("%s lacks %q, or has what was to be withheld", c.tool, c.want)
		}
	}
	if strings.Contains(run(t, tools["two__get-env"], "{}"), "asked-value") {
		t.Error("one server got the other's variable")
	}
	if got := tools["two__echo"].Description; got != "The spare.\n\n"+tools["one__echo"].Description {
		t.Errorf("the entry's description does not lead its tool's: %q", got)
	}
	if !tools["one__echo"].ReadOnly || tools["one__toggle-simulated-logging"].ReadOnly {
		t.Error("readOnlyHint is not passed on")
	}
}

func TestAServerWithATokenAndHiddenTools(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "kb"}, nil)
	for _, name := range []string{"search", "delete_everything"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "you sent " + r.Extra.Header.Get("Authorization")}}}, nil, nil
		})
	}
	served := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sent := r.Header.Get("Authorization"); sent != "Bearer open-sesame" {
			http.Error(w, "what is "+sent, http.StatusUnauthorized)
			return
		}
		served.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	entry := func(only ...string) []schemas.Tool {
		return []schemas.Tool{{Name: "kb", Type: "mcp", URL: web.URL, Headers: map[string]string{"Authorization": "Bearer ${KB}"}, Only: only}}
	}
	failure := func(entries []schemas.Tool) string {
		set, err := toolset.Open(entries, "", nil)
		if err == nil {
			defer set.Close()
			_, err = set.Tools(t.Context(), nil)
		}
		return fmt.Sprint(err)
	}

	if got := failure(entry()); !strings.Contains(got, "the header Authorization needs the environment variable KB") {
		t.Error(got)
	}
	t.Setenv("KB", "open-barley")
	if got := failure(entry()); !strings.Contains(got, "Unauthorized") || strings.Contains(got, "barley") {
		t.Error(got)
	}
	t.Setenv("KB", "open-sesame\n")
	if got := failure(entry("search", "serch")); got != `tool kb: only names "serch", which its server does not have: it has delete_everything, search` {
		t.Error(got)
	}
	tools := open(t, entry("search"))
	if got := run(t, tools["kb__search"], "{}"); len(tools) != 1 || got != "you sent ***" {
		t.Errorf("one of %d tools said %q", len(tools), got)
	}
}

func TestFunc(t *testing.T) {
	type order struct {
		ID   int64 `json:"id" jsonschema:"The order."`
		Note any   `json:"note,omitempty"`
	}
	f := tool.Func("orders.find", "Finds one.", func(ctx context.Context, in order) ([]any, error) {
		return []any{in.ID, in.Note, tool.KeyOf(ctx)}, nil
	})
	unnamed := tool.Func("other", "", func(context.Context, struct{}) (string, error) { return "as <it> is", nil })
	tools := open(t, []schemas.Tool{{Name: "find", Type: "function", Function: "orders.find"}}, f, unnamed)
	find := tools["find"]
	const schema = `{"type":"object","properties":{"id":{"type":"integer","description":"The order."},"note":true},"required":["id"],"additionalProperties":false}`
	if len(tools) != 1 || find.Description != "Finds one." || string(find.Parameters) != schema {
		t.Errorf("of %d tools, find is %q with %s", len(tools), find.Description, find.Parameters)
	}
	if got := run(t, find, `{"id": 9007199254740993, "note": 9007199254740995}`); got != `[9007199254740993,9007199254740995,"k1"]` {
		t.Error(got)
	}
	if got := run(t, find, `{"id": 1.5}`); !strings.HasPrefix(got, "error: the arguments") {
		t.Error(got)
	}
	if got := run(t, toolset.Tool{Tool: unnamed}, ""); got != "as <it> is" || !strings.Contains(string(unnamed.Parameters), `"properties":{}`) {
		t.Errorf("%s, with %s", got, unnamed.Parameters)
	}
}
