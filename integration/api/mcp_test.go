//go:build unix

package api

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
)

func TestTheOfficialMCPClients(t *testing.T) {
	t.Parallel()
	for revision, client := range map[string]string{"old": "@modelcontextprotocol/sdk", "new": "@modelcontextprotocol/client"} {
		want := []string{"grant cancelled", "grant completed", "trip completed"}
		t.Run(revision+" on HTTP", func(t *testing.T) {
			t.Parallel()
			s := offering(t)
			script(t, "mcp.mjs", []string{client}, revision, s.base+"/mcp")
			s.wantRuns(want...)
		})
		t.Run(revision+" on standard input", func(t *testing.T) {
			t.Parallel()
			s, store := newSite(t), t.TempDir()
			script(t, "mcp.mjs", []string{client}, revision, rig.Built(t, "stagebell"), "mcp", tools, "--data", store, "--offer", offered)
			rig.Embedded(t, store, "--http", s.address())
			s.wantRuns(want...)
		})
	}
}

// The other scenarios need resources, prompts, or tools that do set things.
func TestTheGeneralScenariosOfMCPConformance(t *testing.T) {
	t.Parallel()
	suite, s := peertools.MCPConformance(t), offering(t)
	for revision, scenarios := range map[string]string{
		"2025-11-25": "server-initialize server-session-lifecycle ping logging-set-level tools-list server-sse-multiple-streams dns-rebinding-protection",
		"2026-07-28": "server-stateless tools-list server-sse-multiple-streams dns-rebinding-protection http-header-validation caching",
	} {
		for scenario := range strings.FieldsSeq(scenarios) {
			dir := t.TempDir()
			r := rig.Command{Path: suite, Args: []string{"server", "--url", s.base + "/mcp", "--spec-version", revision, "--scenario", scenario, "-o", dir}}.Try(t)
			passed := 0
			for _, report := range must(filepath.Glob(filepath.Join(dir, "*", "checks.json")))(t) {
				for _, check := range decoded[[]struct{ ID, Status, ErrorMessage string }](reply{t: t, body: rig.Read(t, report)}) {
					needsItsOwnTool := strings.HasPrefix(check.ErrorMessage, "Not testable: server does not list the diagnostic tool")
					if check.Status == "SUCCESS" {
						passed++
					} else if check.Status == "FAILURE" && !needsItsOwnTool {
						t.Errorf("%s of %s: %+v", scenario, revision, check)
					}
				}
			}
			if t.Logf("%s of %s: %d checks pass", scenario, revision, passed); passed == 0 {
				t.Errorf("%s%s", r.Stdout, r.Stderr)
			}
		}
	}
}

func TestMCPTakesWhatAModelSendsOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	s := offering(t, "--offer", "unapplied,whisper")
	a := must(s.assistant())(t)
	if got, want := a.tools(), strings.Fields("answer cancel copy doomed grant start_answer tour trip wait whisper"); !slices.Equal(got, want) {
		t.Errorf("the tools are %v", got)
	}
	if listed := schemas.JSON(must(a.ListTools(s.ctx, nil))(t)); !strings.Contains(listed, "Says it softly.") {
		t.Errorf("the agent has no description in %s", listed)
	}
	// A machine gives way to the door's tools, and the door's arguments to a machine's fields.
	if r := a.call("start_answer", `{"id": 9007199254740993, "run_id": "mine", "thread": null}`, "completed 9007199254740993"); r.ID != "mine" {
		t.Errorf("the id is %s", r.ID)
	}
	long := strings.Repeat("é", 400_000)
	a.call("copy", `{"scan": "`+long+`"}`, "completed "+long)
	if r := a.call("copy", `{"scan": "`+long+long+`"}`, "completed"); !strings.Contains(r.Note, "1600000 bytes") {
		t.Errorf("the note is %q", r.Note)
	}
	if r := a.call("doomed", `{}`, "failed"); r.Error == nil || r.Error.State != "try" {
		t.Errorf("the error is %v", r.Error)
	}
	a.call("trip", `{"id": "t"}`, "waiting")
	s.do("POST /v1/runs", `{"machine": "nap", "id": "unoffered"}`).want(201)
	for _, row := range [][3]string{
		{"trip", `{"cents": "many"}`, "cents"},
		{"trip", `{"city": "Oslo"}`, "city"},
		{"trip", `{"id": "a.b"}`, "use only letters"},
		{"trip", `{"id": "t", "input": "other"}`, "exists already"},
		{"trip", `{"thread": []}`, "thread must be a string"},
		{"trip", `{"id": false}`, "id must be a string"},
		{"trip", `["a"]`, "do not fit"},
		{"unapplied", `{}`, "has not been applied"},
		{"nap", `{}`, "unknown tool"},
		{"wait", `{}`, "the run id is empty"},
		{"wait", `{"id": "t", "second": 1}`, `"second"`},
		{"wait", `{"id": "unoffered"}`, "no run unoffered"},
		{"cancel", `{"id": "unoffered"}`, "no run unoffered"},
		{"answer", `{"id": "unoffered", "context": {"alarm": "ring"}}`, "no run unoffered"},
		{"answer", `{"id": "t", "visit": 1, "run": "unoffered", "context": {"city": "Oslo"}}`, "unoffered"},
		{"answer", `{"id": "t", "visit": 5, "context": {"city": "Oslo"}}`, "visit 5"},
		{"answer", `{"id": "t", "visit": 1, "context": {}}`, "no field"},
	} {
		if r := a.try(row[0], row[1]); !strings.Contains(r.refusal, row[2]) || len(r.refusal) > 300 {
			t.Errorf("%s %s: got %+v, want a refusal with %q", row[0], row[1], r, row[2])
		}
	}
	s.wantRuns("answer completed", "copy completed", "copy completed", "doomed failed", "nap waiting", "trip waiting")
}

func TestAModelAnswersEachOfSeveralChildrenThatAskTheSame(t *testing.T) {
	t.Parallel()
	s := offering(t)
	a := must(s.assistant())(t)
	r := a.call("tour", `{"id": "t"}`, "waiting")
	child := r.Questions[0].Run
	for _, tool := range []string{"wait", "cancel"} {
		if r := a.try(tool, `{"id": "`+child+`"}`); !strings.Contains(r.refusal, "no run") {
			t.Errorf("%s of a child: got %+v", tool, r)
		}
	}
	for !r.Status.Ended() {
		q := r.Questions[0]
		value := map[string]any{"city": strings.ToUpper(q.Label), "days": 2}[q.Field]
		r = a.try("answer", schemas.JSON(map[string]any{"id": "t", "run": q.Run, "visit": q.Visit, "context": map[string]any{q.Field: value}}))
		if r.refusal != "" {
			t.Fatal(r.refusal)
		}
	}
	if want := `["ann: 2 days in WHERE TO, ANN? for 0","bob: 2 days in WHERE TO, BOB? for 0"]`; r.Output != want {
		t.Errorf("the output is %s", r.Output)
	}
}

// Each child asks in its own first visit, so only its id tells the second answer from a repeat of the first.
func TestTheSameAnswerToALaterChildIsNoRepeat(t *testing.T) {
	t.Parallel()
	a := must(offering(t, "--offer", "twice").assistant())(t)
	r := a.call("twice", `{"id": "t"}`, "waiting")
	for _, want := range []string{"waiting", "completed true"} {
		child := r.Questions[0].Run
		if r := a.try("answer", `{"id": "t", "visit": 1, "context": {"sure": true}}`); !strings.Contains(r.refusal, child) {
			t.Fatalf("with no run: got %+v, want a refusal that names %s", r, child)
		}
		r = a.call("answer", `{"id": "t", "run": "`+child+`", "visit": 1, "context": {"sure": true}}`, want)
	}
}

func TestAWaitOutlastsAPersonWhoAnswersElsewhere(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	a, subject := must(s.as("submitter").assistant())(t), s.runIn("decide")
	a.call("wait", `{"id": "`+subject.ID+`", "seconds": 0}`, "waiting")
	done := make(chan told)
	go func() { done <- a.try("wait", `{"id": "`+subject.ID+`"}`) }()
	s.do("POST /v1/runs/"+subject.ID+"/answer", `{"context": {"verdict": "pay"}}`).want(200)
	if r := <-done; r.Output != "dented: pay" {
		t.Errorf("got %+v", r)
	}
}

func TestAssistantsShareAMeshThatOutlivesEach(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	type process struct {
		*assistant
		kill func() error
	}
	launch := func(path string) process {
		cmd := mcpCommand(t, state, path)
		return process{must(newAssistant(t, &mcp.CommandTransport{Command: cmd}))(t), cmd.Process.Kill}
	}
	first, second := launch(tools), launch(filepath.Join(rig.Root(t), "integration", "api", "testdata", "doors.yaml"))
	if got := second.tools(); slices.Contains(got, "trip") || !slices.Contains(got, "tour") {
		t.Errorf("the tools are %v, though tour calls trip", got)
	}
	first.call("grant", `{"id": "g"}`, "waiting")
	second.call("wait", `{"id": "g"}`, "waiting")

	// A person's commands get in, and a stranger's do not.
	contexts := must(filepath.Glob(filepath.Join(state, "stagebell", "mcp", "*", "context.json")))(t)
	if len(contexts) != 1 || must(os.Stat(contexts[0]))(t).Mode().Perm() != 0o600 {
		t.Fatalf("the contexts are %v", contexts)
	}
	url := decoded[struct{ URL string }](reply{t: t, body: rig.Read(t, contexts[0])}).URL
	if r := rig.Stagebell(t, "--server", url, "answer", "g", "verdict=pay").Try(t); !strings.Contains(r.Stderr, "wants credentials") {
		t.Errorf("without the token: %+v", r)
	}
	rig.Stagebell(t, "--context", contexts[0], "answer", "g", "verdict=decline").Output(t)

	must(0, first.kill())(t)
	second.call("grant", `{"id": "h"}`, "waiting") // which needs a worker
	third := launch(tools)
	must(0, second.Close())(t)
	third.replies = []map[string]any{{"cents": 1, "tags": `["x"]`}}
	third.call("wait", `{"id": "g"}`, `completed decline 1 ["x"]`)
}

func TestStandardInputGoesOnAfterALineThatIsNoMessage(t *testing.T) {
	t.Parallel()
	cmd := mcpCommand(t, t.TempDir(), tools)
	in, out := must(cmd.StdinPipe())(t), bufio.NewReader(must(cmd.StdoutPipe())(t))
	must(0, cmd.Start())(t)
	for _, row := range [][2]string{
		{"hello", "-32700"},
		{`{"jsonrpc": "1.0"}`, "-32600"},
		{`[{"jsonrpc": "2.0", "id": 1, "method": "ping"}]`, "batch"},
		{"\"\xff\"", "not UTF-8"},
		{strings.Repeat("x", 9<<20), "limit of 8 MiB"},
		{"\r\n\ufeff" + `{"jsonrpc": "2.0", "id": 7, "method": "ping"} ` + "\r", `"id":7,"result"`},
	} {
		must(io.WriteString(in, row[0]+"\n"))(t)
		if got := must(out.ReadString('\n'))(t); !strings.Contains(got, row[1]) {
			t.Errorf("%.60q: got %.300s", row[0], got)
		}
	}
	must(0, in.Close())(t)
	must(0, cmd.Wait())(t)
}

func TestTheDoorsForModelsRefuseBadRequests(t *testing.T) {
	t.Parallel()
	s := offering(t)
	for _, path := range []string{"/mcp", "/a2a/trip"} {
		line := "POST " + path
		s.do(line, strings.Repeat(" ", 8<<20+1)).refused(413, schemas.CodeInvalid, "8.0 MiB")
		s.do(line, `{"a": [`+strings.Repeat("{},", 1<<20)+`{}]}`).refused(413, schemas.CodeInvalid, "too many items")
		s.do(line, "{\"a\": \"\xff\"}").refused(400, schemas.CodeInvalid, "UTF-8")
		s.do(line, "[{}]").refused(400, schemas.CodeInvalid, "batch")
		s.do(line, "{}", "Content-Encoding", "gzip").refused(415, schemas.CodeInvalid, "compressed")
		s.do(line, "{}", "Origin", "https://other.example").refused(403, schemas.CodeRefused, "other sites")
		s.do(line, "{}", "Host", "other.example").refused(403, schemas.CodeRefused, "--http-host")
		open(t).do(line, "{}").refused(404, schemas.CodeNotFound, "--offer")
	}
	s.do("GET /a2a/nap/.well-known/agent-card.json", "").refused(404, schemas.CodeNotFound, "not offered")
	s.do("GET /a2a/.well-known/agent-card.json", "").refused(404, schemas.CodeNotFound, "slash")
}

func TestASessionIsItsUsersOwn(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	post := func(c caller, body string, headers ...string) reply {
		return c.do("POST /mcp", body, append(headers, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")...)
	}
	begin := func(c caller) string {
		const initialize = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}}`
		return post(c, initialize).want(200).header.Get("Mcp-Session-Id")
	}
	ping := func(c caller, session string) int {
		return post(c, `{"jsonrpc": "2.0", "id": 2, "method": "ping"}`, "Mcp-Session-Id", session).status
	}
	operator := s.as("operator")
	first := begin(operator)
	if got := fmt.Sprintf("%d %d %q", ping(operator, first), ping(s.as("approver"), first), begin(s.as("submitter"))); got != `200 404 ""` {
		t.Errorf("its user's ping, another's, and a submitter's session: %s", got)
	}
	for range 1000 {
		begin(operator)
	}
	rig.Await(t, "the oldest session to give way", func() bool { return ping(operator, first) == 404 })
}

// A session cannot end before its calls, so one whose form stayed open would be kept for ever.
func TestAFormEndsWhenItsClientHangsUp(t *testing.T) {
	t.Parallel()
	s := offering(t)
	headers := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}
	const initialize = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": {"name": "t", "version": "1"}}}`
	headers = append(headers, "Mcp-Session-Id", s.do("POST /mcp", initialize, headers...).want(200).header.Get("Mcp-Session-Id"))
	s.do("POST /mcp", `{"jsonrpc": "2.0", "method": "notifications/initialized"}`, headers...).want(202)

	const start = `{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "grant", "arguments": {"id": "g"}}}`
	request := must(http.NewRequestWithContext(s.ctx, http.MethodPost, s.base+"/mcp", strings.NewReader(start)))(t)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := browser.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	for events, line := bufio.NewReader(response.Body), ""; !strings.Contains(line, "elicitation/create"); {
		line = must(events.ReadString('\n'))(t)
	}
	response.Body.Close()
	s.do("DELETE /mcp", "", headers...).want(204)
	s.do("GET /v1/runs/g", "").is(200, "waiting in decide")
}
