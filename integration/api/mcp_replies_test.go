//go:build unix

package api

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const greeting = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}}
{"jsonrpc": "2.0", "method": "notifications/initialized"}
`

func TestARefusalOnStandardInputHasItsRequestsID(t *testing.T) {
	t.Parallel()
	cmd := mcpCommand(t, t.TempDir(), tools)
	in, out := must(cmd.StdinPipe())(t), bufio.NewReader(must(cmd.StdoutPipe())(t))
	must(0, cmd.Start())(t)
	for text, cause := range map[string]string{strings.Repeat("x", 9<<20): "limit of 8 MiB", "\xff": "not UTF-8"} {
		params := `"params": {"name": "copy", "arguments": {"scan": "` + text + `", "id": 8}}`
		for _, members := range []string{`"jsonrpc": "2.0", "id": 7, "method": "tools/call", ` + params, `"method": "tools/call", ` + params + `, "jsonrpc": "2.0", "id": 7`} {
			must(io.WriteString(in, "{"+members+"}\n"))(t)
			if got := must(out.ReadString('\n'))(t); !strings.Contains(got, cause) || !strings.Contains(got, `"id":7,`) {
				t.Errorf("%.60q: got %.300s", members, got)
			}
		}
	}
	must(0, in.Close())(t)
	must(0, cmd.Wait())(t)
}

func TestRequestsThatArePipedInAreAnsweredAfterTheInputHasEnded(t *testing.T) {
	t.Parallel()
	cmd := mcpCommand(t, t.TempDir(), tools)
	cmd.Stdin = strings.NewReader(greeting + `{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "copy", "arguments": {"scan": "piped"}}}`)
	if got := string(must(cmd.Output())(t)); !strings.Contains(got, `"output":"piped"`) {
		t.Errorf("got %s", got)
	}
}

func TestMCPOnHTTPRepliesInJSONRPCToARequestWithNoSession(t *testing.T) {
	t.Parallel()
	s := offering(t)
	for _, row := range []struct {
		body   string
		status int
		want   string
	}{
		{`{`, 400, `"code":-32700`},
		{`{"jsonrpc": "2.0", "id": 7, "method": "tools/call"}`, 400, `"code":-32600`},
		{`{"jsonrpc": "2.0", "id": 7, "method": "tasks/list"}`, 200, `"code":-32601`},
		{`{"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "copy", "arguments": {"scan": "bare"}}}`, 200, `"output":"bare"`},
	} {
		r := s.do("POST /mcp", row.body, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		if r.status != row.status || !strings.Contains(r.body, row.want) || strings.Contains(row.body, `"id"`) != strings.Contains(r.body, `"id":7`) {
			t.Errorf("%s: got %d %s", row.body, r.status, r.body)
		}
	}
}

func TestAModelIsToldHowToMendItsArguments(t *testing.T) {
	t.Parallel()
	a := must(offering(t).assistant())(t)
	for _, row := range [][3]string{
		{"wait", `{"id": "t", "seconds": "3"}`, "seconds must be a number, not the JSON string"},
		{"answer", `{"id": "t", "visit": 1, "context": "Oslo"}`, "context must be an object, not the JSON string"},
		{"tour", `["a"]`, "must be a JSON object, not the JSON array"},
	} {
		if r := a.try(row[0], row[1]); !strings.Contains(r.refusal, row[2]) {
			t.Errorf("%s %s: got %+v, want a refusal with %q", row[0], row[1], r, row[2])
		}
	}
}

func TestAModelIsToldOfAFormThatAnsweredNothing(t *testing.T) {
	t.Parallel()
	s := offering(t)
	if r := must(s.assistant())(t).call("grant", `{"id": "g"}`, "waiting"); !strings.Contains(r.Note, "left its form unanswered") {
		t.Errorf("after a form was declined, the note is %q", r.Note)
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			s.do("POST /v1/runs/g/answer?wait=1m", `{"context": {"verdict": "pay"}}`)
			s.do("POST /v1/runs/g/answer?wait=1m", `{"context": {"cents": 5, "tags": [1]}}`)
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"verdict": "decline"}}, nil
		},
	})
	slow := &assistant{t: t, ClientSession: must(client.Connect(s.ctx, s.transport(), nil))(t)}
	defer slow.Close()
	if r := slow.call("wait", `{"id": "g"}`, "completed pay 5 [1]"); !strings.Contains(r.Note, "no longer asked") {
		t.Errorf("after another person answered first, the note is %q", r.Note)
	}
}
