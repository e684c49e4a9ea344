//go:build unix

package api

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// The letters are those of roles_test.go, and each row is tried with a token on HTTP, and with a key on standard input.
func TestEveryRoleOnEveryToolOfMCP(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	assistants := map[string]*assistant{}
	for _, letter := range tokenHolders {
		a, err := s.holder(letter, s.base).assistant()
		if known := letter != '?' && letter != '-'; known != (err == nil) {
			t.Fatalf("%c connects with %v", letter, err)
		} else if known {
			assistants[string(letter)+" on HTTP"] = a
		}
		s.holder(letter, s.public).do("POST /mcp", "{}").want(404)
	}
	for letter, user := range keyHolders {
		cmd := mcpCommand(t, t.TempDir(), "--server", s.URL, "--nkey", filepath.Join(s.keys, user+".nk"), "--offer", "claim")
		a, err := newAssistant(t, &mcp.CommandTransport{Command: cmd})
		if (letter == 'w') != (err != nil) {
			t.Fatalf("%s connects with %v", user, err)
		} else if err == nil {
			assistants[string(letter)+" on standard input"] = a
		}
	}
	for _, row := range []struct{ tool, arguments, state, may, asked string }{
		{tool: "claim", arguments: `{}`, may: "sxOCP"},
		{tool: "claim", arguments: `{"id": "{id}"}`, may: "sOCP"},
		{tool: "keep", arguments: `{}`},
		{tool: "wait", arguments: `{"id": "{id}"}`, may: "saoOCP"},
		{tool: "wait", arguments: `{"id": "{id}", "seconds": 0}`, state: "decide", may: "saoOCP", asked: "aOCP"},
		{tool: "answer", arguments: `{"id": "{id}", "context": {"reason": "r"}}`, may: "saOCP", asked: "aOCP"},
		{tool: "answer", arguments: `{"id": "{id}", "context": {"verdict": "v"}}`, state: "decide"},
		{tool: "answer", arguments: `{"id": "{id}", "context": {"reason": "r", "paid": "p"}}`},
		{tool: "answer", arguments: `{"id": "{id}", "context": {"paid": "p"}}`, state: "decide"},
		{tool: "cancel", arguments: `{"id": "{id}"}`, may: "sOCP"},
	} {
		subject := s.runIn(row.state)
		for name, a := range assistants {
			what, may := fmt.Sprintf("%s: %s %s", name, row.tool, row.arguments), strings.Contains(row.may, name[:1])
			a.forms = nil
			if r := a.try(row.tool, strings.ReplaceAll(row.arguments, "{id}", subject.ID)); may != (r.refusal == "") {
				t.Errorf("%s: got %+v", what, r)
			}
			if strings.Contains(row.asked, name[:1]) != (len(a.forms) == 1 && strings.Contains(a.forms[0], "CEILING-SECRET")) || !may && a.forms != nil {
				t.Errorf("%s: the forms are %q", what, a.forms)
			}
			if may && (row.tool == "answer" || row.tool == "cancel") {
				subject = s.runIn(row.state)
			} else {
				s.unmoved(subject, what)
			}
		}
	}
	// A client may make up a form's reply, and gets no further than its role.
	subject := s.runIn("decide")
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	})
	call := &mcp.CallToolParams{Name: "wait", Arguments: map[string]any{"id": subject.ID}}
	send := func(user string) *mcp.CallToolResult {
		session := must(client.Connect(s.ctx, s.as(user).transport(), nil))(t)
		defer session.Close()
		return must(session.CallTool(s.ctx, call))(t)
	}
	call.RequestState = send("approver").RequestState
	call.InputResponses = mcp.InputResponseMap{"form": &mcp.ElicitResult{Action: "accept", Content: map[string]any{"verdict": "pay"}}}
	for _, user := range []string{"submitter", "observer"} {
		send(user)
		s.unmoved(subject, user+"'s reply to a form")
	}
	send("approver")
	s.do("GET /v1/runs/"+subject.ID, "").is(200, "completed in done: dented: pay")
}

func TestEveryRoleOnEveryMethodOfA2A(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	for _, row := range []struct{ machine, method, params, state, may string }{
		{"claim", "SendMessage", message("{new}", "", `{"text": "a"}`), "", "sxOCP"},
		{"keep", "SendMessage", message("{new}", "", `{"text": "a"}`), "", ""},
		{"claim", "GetTask", `{"id": "{id}"}`, "decide", "saoOCP"},
		{"claim", "SendMessage", atOnce(message("{new}", "{id}", `{"text": "r"}`)), "", "saOCP"},
		{"claim", "SendMessage", message("{new}", "{id}", `{"text": "v"}`), "decide", ""},
		{"claim", "SendMessage", message("{new}", "{id}", `{"data": {"verdict": "v"}}`), "decide", ""},
		{"claim", "SendMessage", message("{new}", "{id}", `{"data": {"paid": "p"}}`), "", ""},
		{"claim", "CancelTask", `{"id": "{id}"}`, "", "sOCP"},
	} {
		subject := s.runIn(row.state)
		for _, letter := range tokenHolders {
			what, may := fmt.Sprintf("%c on %s %s", letter, row.method, row.params), strings.ContainsRune(row.may, letter)
			params := strings.NewReplacer("{id}", subject.ID, "{new}", rand.Text()).Replace(row.params)
			if k := s.holder(letter, s.public).a2a(row.machine, row.method, params); k.code != 404 {
				t.Errorf("%s of the public port: got %+v", what, k)
			}
			if k := s.holder(letter, s.base).a2a(row.machine, row.method, params); may != (k.code == 0) || (letter == '?' || letter == '-') != (k.code == 401) {
				t.Errorf("%s: got %+v", what, k)
			}
			if may && row.method != "GetTask" {
				subject = s.runIn(row.state)
			} else {
				s.unmoved(subject, what)
			}
		}
	}
	subject := s.runIn("")
	for _, letter := range tokenHolders {
		for line, may := range map[string]string{"GET /a2a/claim/.well-known/agent-card.json": "sxoOCP", "POST /a2a/claim/tasks/" + subject.ID + ":subscribe": "saoOCP"} {
			r := s.holder(letter, s.base).do(line, "", "A2A-Version", "1.0")
			if (r.status == 200) != strings.ContainsRune(may, letter) {
				t.Errorf("%c on %s: got %d %.300s", letter, line, r.status, r.body)
			}
		}
	}
	if k := s.as("observer").a2a("claim", "CancelTask", `{"id": "`+subject.ID+`"}`); k.code != unauthorized {
		t.Errorf("an observer's cancel: got %+v", k)
	}
}

// On loopback there is no token, and whoever asks may do everything on /v1.
func TestNoModelAnswersForAPersonOrReadsWhatIsPrivateOnLoopback(t *testing.T) {
	t.Parallel()
	s := offering(t, "--offer", "leaky", rig.Write(t, t.TempDir(), "leaky.yaml", `
fsm:
  name: leaky
  initialState: rate
  context: { ceiling: { type: string, private: true } }
  states:
    rate: { call: whisper, input: THE-SECRET, into: ceiling, transitions: [{ toState: done }] }
    done: { terminal: true }
`))
	own := must(newAssistant(t, &mcp.CommandTransport{Command: mcpCommand(t, t.TempDir(), "--server", s.URL, "--offer", "grant,leaky")}))(t)
	for _, a := range []*assistant{must(s.assistant())(t), own} {
		a.call("leaky", `{}`, "completed")
		id := a.call("grant", `{}`, "waiting").ID
		if r := a.try("answer", `{"id": "`+id+`", "context": {"verdict": "pay"}}`); !strings.Contains(r.refusal, "Only a person") {
			t.Errorf("got %+v", r)
		}
		if k := s.a2a("grant", "SendMessage", message(id, id, `{"data": {"verdict": "pay"}}`)); k.code != unsupported {
			t.Errorf("got %+v", k)
		}
		s.do("GET /v1/runs/"+id, "").is(200, "waiting in decide")
	}
	k := s.a2a("leaky", "SendMessage", message("1", "", `{"text": "a"}`)).is(t, "COMPLETED")
	s.do("GET /v1/runs/"+k.ID, "").is(200, "completed in done: the-secret")
}

func TestOnlyAPersonApprovesATool(t *testing.T) {
	t.Parallel()
	s := offering(t, "--offer", "talk")
	worker := stageworker.New(s.Conn(), stageworker.Config{})
	worker.Handle("parrot", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if call.Resumed == 0 {
			return stageworker.Result{Needs: []schemas.Need{
				{ID: "pay", Tool: "refund", Arguments: schemas.Value{Inline: map[string]any{"card": "card-secret\u202e1\u200b"}}},
				{ID: "why", Ask: "Why?", From: schemas.FromSubmitter},
			}}, nil
		}
		pay := call.Outcomes["pay"]
		return stageworker.Result{Output: fmt.Sprint(pay.Approved, " ", schemas.JSON(pay.Value.Inline), " ", call.Outcomes["why"].Value.Inline)}, nil
	})
	var running sync.WaitGroup
	running.Go(func() { _ = worker.Run(s.ctx) })
	defer running.Wait()
	defer worker.Abort()

	a := must(s.assistant())(t)
	approval := a.call("talk", `{"id": "t"}`, "waiting").Questions[0]
	if approval.Type != schemas.TypeApproval || len(a.forms) != 1 || !strings.Contains(a.forms[0], `"card": "card-secret\u202e1\u200b"`) {
		t.Fatalf("the model is told %+v, and its user %q", approval, a.forms)
	}
	approve := `{"` + approval.Field + `": "approve"}`
	if r := a.try("answer", `{"id": "t", "context": `+approve+`}`); !strings.Contains(r.refusal, "Only a person") {
		t.Errorf("MCP gives %+v", r)
	}
	if k := s.a2a("talk", "SendMessage", message("1", "t", `{"data": `+approve+`}`)); !strings.Contains(k.refusal, "does not ask its submitter") {
		t.Errorf("A2A gives %+v", k)
	}
	s.a2a("talk", "SendMessage", atOnce(message("2", "t", `{"text": "approve"}`))).is(t, "WORKING It waits for a person at this end.")
	a.replies = []map[string]any{{"verdict": "approve", "arguments": "{"}, {"verdict": "approve", "reason": "", "arguments": `{"cents": 9007199254740993}`}}
	a.call("wait", `{"id": "t"}`, `completed true {"cents":9007199254740993} approve`)
}
