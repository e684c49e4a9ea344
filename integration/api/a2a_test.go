//go:build unix

package api

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// The errors of JSON-RPC and A2A.
const (
	invalidParams, taskNotFound, unsupported, wrongContent, unauthorized = -32602, -32001, -32004, -32005, -31403
)

func TestTheOfficialA2AClient(t *testing.T) {
	t.Parallel()
	for _, binding := range []string{"JSONRPC", "HTTP+JSON"} {
		t.Run(binding, func(t *testing.T) {
			t.Parallel()
			s := guarded(t, tools, "--offer", "trip")
			script(t, "a2a.mjs", []string{"@a2a-js/sdk"}, binding, s.base+"/a2a/trip/", s.as("submitter").token)
			s.wantRuns("trip cancelled", "trip completed")
		})
	}
}

func TestA2ATakesEachKindOfPartOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	s := offering(t)
	s.a2a("answer", "SendMessage", message("1", "", `{"text": "a"}, {"data": {"id": 9007199254740993}}`)).is(t, "COMPLETED 9007199254740993")
	s.a2a("copy", "SendMessage", message("1", "", `{"raw": "/wD+", "filename": "scan.bin"}`)).is(t, "COMPLETED \xff\x00\xfe")
	long := strings.Repeat("é", 1<<20)
	s.a2a("copy", "SendMessage", message("2", "", `{"data": {"scan": "`+long+`"}}`)).is(t, "COMPLETED "+long)
	if k := s.a2a("doomed", "SendMessage", message("1", "", `{"text": "a"}`)); k.Status.State != "TASK_STATE_FAILED" || k.Status.Message.Parts[0].Text == "" {
		t.Errorf("got %+v", k)
	}
	trip := s.a2a("trip", "SendMessage", message("1", "", `{"data": [1, 2]}`)).is(t, "INPUT_REQUIRED Where to, [1,2]?")
	if thread := s.do("GET /v1/runs/"+trip.ID, "").run(200).Thread; thread != trip.ContextID || thread == "" {
		t.Errorf("the thread is %q, and the context %q", thread, trip.ContextID)
	}
	for _, row := range []struct {
		machine, method, params string
		code                    int
		cause                   string
	}{
		{"trip", "SendMessage", `{}`, invalidParams, "give a message"},
		{"trip", "SendMessage", message("", "", `{"text": "a"}`), invalidParams, "messageId"},
		{"trip", "SendMessage", message("1", "", `{"text": "other"}`), invalidParams, "exists already, from another message with this messageId"},
		{"trip", "SendMessage", message("2", "", `null`), invalidParams, "null"},
		{"trip", "SendMessage", message("2", "", `{"data": {"cents": "many"}}`), invalidParams, "cents"},
		{"trip", "SendMessage", message("2", "", `{"data": {"cents": 1}}, {"data": {"cents": 2}}`), invalidParams, "twice"},
		{"trip", "SendMessage", message("2", "", `{"url": "`+s.base+`/healthz"}`), wrongContent, "fetches no URL"},
		{"trip", "SendMessage", message("2", "", `{"raw": "AA=="}`), wrongContent, "blob field"},
		{"trip", "SendMessage", message("2", trip.ID, `{"text": " "}`), invalidParams, "blank"},
		{"trip", "SendMessage", message("2", "a.b", `{"text": "a"}`), taskNotFound, "no run"},
		{"copy", "GetTask", `{"id": "` + trip.ID + `"}`, taskNotFound, "no run"},
		{"trip", "ListTasks", `{}`, unsupported, "cannot be listed"},
	} {
		if k := s.a2a(row.machine, row.method, row.params); k.code != row.code || !strings.Contains(k.refusal, row.cause) {
			t.Errorf("%s %s: got %+v, want %d with %q", row.method, row.params, k, row.code, row.cause)
		}
	}
	for _, version := range []string{"", "9.9", "1.01"} {
		if r := s.do("GET /a2a/trip/tasks/"+trip.ID, "", "A2A-Version", version); r.status != 400 || !strings.Contains(r.body, "A2A-Version: 1.0") {
			t.Errorf("version %q: got %d %s", version, r.status, r.body)
		}
	}
	s.wantRuns("answer completed", "copy completed", "copy completed", "doomed failed", "trip waiting")
}

func TestAFileKeepsItsNameAndTypeThroughA2A(t *testing.T) {
	t.Parallel()
	s := offering(t)
	id := s.a2a("copy", "SendMessage", message("1", "", `{"raw": "aGk=", "filename": "till.dat", "mediaType": "text/csv"}`)).is(t, "COMPLETED hi").ID
	if got := s.do("GET /v1/runs/"+id, "").body; !strings.Contains(got, `"name":"till.dat"`) || !strings.Contains(got, `"mediaType":"text/csv"`) {
		t.Errorf("the run is %s", got)
	}
}

func TestAMessagesStreamEndsWithUpdatesHoweverQuickItsRunIs(t *testing.T) {
	t.Parallel()
	s := offering(t)
	for machine, want := range map[string]string{
		"copy": `(?s)"task".*WORKING.*"artifactUpdate".*"statusUpdate".*COMPLETED`, "trip": `(?s)"task".*WORKING.*"statusUpdate".*INPUT_REQUIRED`,
	} {
		r := s.do("POST /a2a/"+machine+"/message:stream", message("1", "", `{"text": "a"}`), "A2A-Version", "1.0")
		if !regexp.MustCompile(want).MatchString(r.body) {
			t.Errorf("the stream of %s is %s", machine, r.body)
		}
	}
}

func TestARepeatedMessageAnswersOnlyOneOfTheChildrenThatAskTheSame(t *testing.T) {
	t.Parallel()
	s := offering(t)
	k := s.a2a("tour", "SendMessage", message("start", "", `{"text": "go"}`))
	for i, step := range [][2]string{{"Where to, ann?", "Oslo"}, {"How long?", "2"}, {"Where to, bob?", "Rome"}, {"How long?", "3"}} {
		k.is(t, "INPUT_REQUIRED "+step[0])
		for range 2 {
			k = s.a2a("tour", "SendMessage", message(fmt.Sprint(i), k.ID, `{"text": "`+step[1]+`"}`))
		}
	}
	k.is(t, `COMPLETED ["ann: 2 days in Oslo for 0","bob: 3 days in Rome for 0"]`)
}

func TestAStreamOnAStandbyOutlastsAHangUpAndAPersonsAnswers(t *testing.T) {
	t.Parallel()
	s := offering(t)
	s.base = "http://" + rig.Address(t)
	s.Coordinator("--http", s.address(), "--offer", offered)
	id := s.a2a("grant", "SendMessage", atOnce(message("1", "", `{"text": "a"}`))).ID
	s.do("GET /v1/runs/"+id+"?wait=1m", "").is(200, "waiting in decide")
	subscribe := func() (io.Closer, *bufio.Reader) {
		request := must(http.NewRequestWithContext(s.ctx, http.MethodPost, s.base+"/a2a/grant/tasks/"+id+":subscribe?A2A-Version=1.0", nil))(t)
		response := must(browser.Do(request))(t) //nolint:bodyclose // the caller does
		events := bufio.NewReader(response.Body)
		for line := ""; !strings.Contains(line, "waits for a person"); {
			line = must(events.ReadString('\n'))(t)
		}
		return response.Body, events
	}
	stream, _ := subscribe()
	stream.Close()
	stream, events := subscribe()
	defer stream.Close()
	s.do("POST /v1/runs/"+id+"/answer?wait=1m", `{"context": {"verdict": "pay"}}`).is(200, "waiting in sign")
	s.do("POST /v1/runs/"+id+"/answer", `{"context": {"cents": 5, "tags": [1]}}`).want(200)
	rest := string(must(io.ReadAll(events))(t))
	if _, after, _ := strings.Cut(rest, `"pay 5 [1]"`); !strings.Contains(after, "TASK_STATE_COMPLETED") {
		t.Errorf("the stream ends with %s", rest)
	}
}

func TestOneMeshCallsAnotherAndItsQuestionsTravel(t *testing.T) {
	t.Parallel()
	far, near := guarded(t, tools, "--offer", "trip"), newSite(t)
	near.Mesh = rig.Embedded(t, t.TempDir(), "--http", near.address(), "--lease", "1s", rig.Write(t, t.TempDir(), "near.yaml", fmt.Sprintf(`
agents:
  - { id: agency, type: a2a, url: "%s/a2a/trip", headers: { Authorization: "Bearer %s" } }
`, far.base, far.as("submitter").token)))
	asks := func(r reply, label string) string {
		t.Helper()
		got := decoded[run](r)
		if len(got.Waiting) != 1 || !strings.Contains(got.Waiting[0].Label, label) {
			t.Fatalf("the run does not ask %q: %s", label, r.body)
		}
		return got.Waiting[0].Field
	}
	answer := func(field, text string) reply {
		return near.do("POST /v1/runs/r/answer?wait=1m", fmt.Sprintf(`{"context": {%q: %q}}`, field, text)).want(200)
	}
	field := asks(near.do("POST /v1/runs?wait=1m", `{"machine": "agency", "id": "r", "input": "Ann"}`), "Where to, Ann?")
	field = asks(answer(field, "Oslo"), "How long?")
	for _, s := range []*site{far, near} {
		s.Servers[0].Kill()
		s.Servers[0].Restart().Expect(rig.Ready)
	}
	field = asks(answer(field, "a week"), "not \"a week\"\n\nHow long?")
	if got := answer(field, "3").run(200); got.Output == nil || *got.Output != "Ann: 3 days in Oslo for 0" {
		t.Errorf("the run is %s, with %v", got.Status, got.Error)
	}
	far.wantRuns("trip completed")
}
