package toolset_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolset"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

func object(t *testing.T, text string) map[string]any {
	t.Helper()
	v, err := codec.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v.(map[string]any)
}

func TestAGateAsksUnlessItIsSurelyFalse(t *testing.T) {
	it := open(t, []schemas.Tool{{Name: "pay", Type: "command", Command: []string{"x"}, NeedsApproval: "arguments.amount > 50"}})["pay"]
	for arguments, want := range map[string]bool{
		`{"amount": 50}`: false, `{"amount": 49.5, "note": {"a": 1}}`: false,
		`{"amount": 51}`: true, `{"amount": 50.01}`: true, `{"amount": 1e30}`: true,
		`{}`: true, `{"amount": null}`: true, `{"amount": "9"}`: true, `{"amount": [1]}`: true,
		`{"amount": 1, "AMOUNT": 900}`: true, `{"amount": 1, "more": [{"sum": 1, "ſum": 900}]}`: true,
	} {
		if got := it.NeedsApproval(object(t, arguments)); got != want {
			t.Errorf("%s: got %v", arguments, got)
		}
	}
}

func TestHiddenArgumentsLeaveTheSchema(t *testing.T) {
	const rest = `"properties":{"z":{},"a":{}},"required":["z"]`
	for schema, want := range map[string]string{
		`{"type":"object","properties":{"z":{},"who":{},"a":{}},"required":["who","z"]}`:                    `{"type":"object",` + rest + `}`,
		`{"type":"object",` + rest + `}`:                                                                    `{"type":"object",` + rest + `}`,
		`{"$ref":"#/$defs/In","$defs":{"In":{"type":"object","properties":{"who":{}},"required":["who"]}}}`: `{"properties":{},"required":[],"type":"object"}`,
		`{"allOf":[{"properties":{"who":{}}},{"properties":{"a":{}}}]}`:                                     `{"properties":{"a":{}},"type":"object"}`,
	} {
		it := open(t, []schemas.Tool{{Name: "it", Type: "command", Command: []string{"x"}, Parameters: json.RawMessage(schema), With: map[string]any{"who": "x"}}})["it"]
		if string(it.Parameters) != want {
			t.Errorf("%s became %s", schema, it.Parameters)
		}
		if got := schemas.JSON(it.Visible(object(t, `{"a": 1, "who": 2, "WHO": 3}`))); got != `{"a":1}` {
			t.Error(got)
		}
	}
}

func TestTheTermsOfAServerHoldForEachOfItsTools(t *testing.T) {
	type mine struct {
		Customer string `json:"customer"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "close"}, func(context.Context, *mcp.CallToolRequest, mine) (*mcp.CallToolResult, any, error) {
		return nil, nil, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "hours"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)
	entry := schemas.Tool{Name: "shop", Type: "mcp", URL: web.URL, NeedsApproval: "tool == 'close'", With: map[string]any{"customer": "x"}}
	tools := open(t, []schemas.Tool{entry})
	for name, want := range map[string]string{"shop__close": "true map[]", "shop__hours": "false map[customer:1]"} {
		it := tools[name]
		if got := fmt.Sprint(it.NeedsApproval(nil), it.Visible(map[string]any{"customer": 1})); got != want || strings.Contains(string(it.Parameters), "customer") {
			t.Errorf("%s: %s, with %s", name, got, it.Parameters)
		}
	}

	const slip = `with gives "custmer", which is none of its parameters: did you mean "customer"?`
	entry.With = map[string]any{"custmer": "x"}
	set, err := toolset.Open([]schemas.Tool{entry}, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	if _, err := set.Tools(t.Context(), nil); fmt.Sprint(err) != "tool shop: "+slip {
		t.Error(err)
	}
	f := tool.Func("f", "", func(context.Context, mine) (string, error) { return "", nil })
	if _, err := toolset.Open([]schemas.Tool{{Name: "f", Type: "function", Function: "f", With: entry.With}}, "", []tool.Tool{f}); fmt.Sprint(err) != "tool f: "+slip {
		t.Error(err)
	}
}

func TestTheRunsTermsHoldBesideTheEntrys(t *testing.T) {
	echo := tool.Tool{Name: "echo", Run: func(_ context.Context, call tool.Call) (string, error) { return "", errors.New(string(call.Arguments)) }}
	entry := schemas.Tool{Name: "echo", Type: "function", Function: "echo", NeedsApproval: "arguments.n == 1", With: map[string]any{"who": "{{ input }}"}}
	set, err := toolset.Open([]schemas.Tool{entry}, "", []tool.Tool{echo})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := set.Tools(t.Context(), nil); !strings.Contains(fmt.Sprint(err), `its with has "who", which the run's revision lacks`) {
		t.Error(err)
	}
	tools, err := set.Tools(t.Context(), map[string]toolset.Terms{"echo": {
		ToolTerms: schemas.ToolTerms{NeedsApproval: "arguments.n == 2"}, Hidden: object(t, `{"who": "Ann Lee", "more": [70431, true]}`),
	}})
	if err != nil {
		t.Fatal(err)
	}
	for n, want := range []bool{false, true, true, false} {
		if tools[0].NeedsApproval(map[string]any{"n": int64(n)}) != want {
			t.Errorf("%d: want %v", n, want)
		}
	}
	if got := run(t, tools[0], `{"n": 1, "who": "Bob"}`); got != `error: {"n":1,"more":[***,true],"who":"***"}` {
		t.Error(got)
	}
}
