//go:build unix

package api

import (
	"fmt"
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/subjects"
)

func TestASubmitterSeesNothingPrivateAndAnswersOnlyWhatIsAskedOfIt(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	me, key := s.as("submitter"), filepath.Join(s.keys, "submitter.nk")
	large := strings.Repeat("x", schemas.PartBytes) // so that one private field is held by reference
	var seen string
	hear := func(r reply) reply {
		seen += r.body
		return r
	}
	hear(me.do("POST /v1/runs?wait=1m", `{"machine": "claim", "id": "c", "input": "`+large+`"}`)).is(201, "waiting in explain")
	hear(me.do("POST /v1/runs/c/answer", `{"context": {"paid": "yes"}}`)).refused(409, refused, "does not ask its submitter")
	hear(me.do("POST /v1/runs/c/answer?wait=1m", `{"context": {"reason": "dented"}}`)).is(200, "waiting in decide")
	for _, field := range []string{"verdict", "paid", "ceiling"} {
		hear(me.do("POST /v1/runs/c/answer", fmt.Sprintf(`{"context": {%q: "mine"}}`, field))).refused(409, refused, "does not ask its submitter")
	}
	hear(me.do("POST /v1/runs/c/cancel", `{"noUndo": true}`)).refused(409, refused, "undoing")
	s.as("approver").do("POST /v1/runs/c/answer", `{"context": {"SECRET": "x"}}`).refused(409, refused, "SECRET")
	seen += s.Stagebell("show", "c", "--json", "--nkey", key).Output(t)
	s.as("approver").do("POST /v1/runs/c/answer?wait=1m", `{"context": {"verdict": "pay"}}`).is(200, "completed in done: dented: pay")
	for _, path := range []string{"", "/history", "/events", "/fields/reason"} {
		hear(me.do("GET /v1/runs/c"+path, "")).want(200)
	}
	for _, field := range []string{"ceiling", "dossier"} {
		hear(me.do("GET /v1/runs/c/fields/"+field, "")).refused(404, notFound, "no value")
	}
	for _, endpoint := range []topology.Endpoint{topology.APIShow, topology.APIHistory, topology.APIRecent} { // which have references
		seen += string(must(s.conn("submitter").RequestWithContext(s.ctx, topology.API(subjects.Default, endpoint), []byte(`{"run": "c"}`)))(t).Data)
	}

	history := s.as("observer").do("GET /v1/runs/c/history", "").want(200)
	secrets := []string{"SECRET"}
	for e, err := range must(client.New(s.conn("observer"), client.Config{}))(t).History(s.ctx, "c") {
		must(e, err)(t)
		if dossier, held := e.Stored["dossier"]; held {
			secrets = append(secrets, dossier.Ref.ID) // by which it could be read
		}
	}
	if len(secrets) != 2 || !strings.Contains(history.body, "CEILING-SECRET") || !strings.Contains(history.body, `"user":"submitter"`) {
		t.Errorf("an observer's history is %.2000s", history.body)
	}
	for _, secret := range secrets {
		if i := strings.Index(seen, secret); i >= 0 {
			t.Errorf("the submitter has seen %.200s", seen[max(0, i-100):])
		}
	}
}

func TestASubmitterIsNotShownAPrivateValueAsAnOutputOrInAnError(t *testing.T) {
	t.Parallel()
	const (
		rate  = `call: shout, input: secret, into: hidden`
		onto  = `transitions: [{ toState: done }]`
		stuck = `transitions: [{ toState: done, guards: ["%s == 'x'"] }]`
	)
	works := map[string]string{
		"last":    rate + ", " + onto,
		"fanned":  `parallel: [{ name: a, call: shout }, { name: b, ` + rate + ` }], input: x, ` + onto,
		"handed":  `call: last, ` + onto,
		"guarded": rate + ", " + fmt.Sprintf(stuck, "output"),
		"misfit":  `call: shout, input: secret, into: number, retry: { attempts: 2, backoff: 1ms }, ` + onto,
		"nested":  `call: misfit, ` + onto,
		"asked":   `input: secret, requires: [{ name: number, from: { agent: shout } }], ` + onto,
		"given":   `call: taker, with: { given: "{{ context.known }}" }, ` + onto,
		"taker":   fmt.Sprintf(stuck, "context.given"),
		"open":    rate + `, transitions: [{ toState: tell }] }, tell: { call: shout, input: fine, ` + onto,
	}
	var yaml string
	for name, work := range works {
		yaml += fmt.Sprintf(`---
fsm: { name: %s, initialState: work, policy: { maxExchangesPerStage: 1 }, states: { work: { %s }, done: { terminal: true } }, context: {
  hidden: { type: string, private: true }, number: { type: int, private: true }, known: { type: string, private: true, default: SECRET }, given: { type: string, input: true } } }
`, name, work)
	}
	delete(works, "taker")
	s := guarded(t, rig.Write(t, t.TempDir(), "private.yaml", yaml), "--offer", strings.Join(slices.Collect(maps.Keys(works)), ","))
	me, stranger := s.as("submitter"), caller{t: t, base: s.public}
	for name := range works {
		started := me.do("POST /v1/runs?wait=1m", fmt.Sprintf(`{"machine": %q, "id": %[1]q}`, name))
		seen := started.body + stranger.do("GET "+started.run(201).Watch, "").want(200).body + me.do("GET /v1/runs/"+name+"/output", "").body
		for _, path := range []string{"/history", "/events"} {
			seen += me.do("GET /v1/runs/"+name+path, "").want(200).body
		}
		if strings.Contains(seen, "SECRET") || strings.Contains(seen, "hidden") {
			t.Errorf("of %s, the submitter sees %s", name, seen)
		}
		if name == "open" {
			started.is(201, "completed in done: FINE")
		} else if whole := s.do("GET /v1/runs/"+name, "").run(200); !strings.Contains(schemas.JSON([]any{whole.Output, whole.Error}), "SECRET") {
			t.Errorf("of %s, an operator sees %s", name, schemas.JSON(whole))
		}
	}
}

func TestASubmitterIsNotShownTheErrorOfACallThatAnAgentNeeds(t *testing.T) {
	t.Parallel()
	s := guarded(t, "--offer", "desk", rig.Write(t, t.TempDir(), "desk.yaml", `
agents:
  - id: aide
    type: command
    format: json
    calls: [crm]
    command:
      - sh
      - -c
      - |
        grep -q outcomes && echo '{"output": "sorry"}' || echo '{"needs": {"a": {"call": "crm", "input": "SECRET"}}}'
  - { id: crm, type: command, command: [sh, -c, 'cat >&2; exit 1'] }
fsm:
  name: desk
  initialState: help
  states:
    help: { call: aide, transitions: [{ toState: done }] }
    done: { terminal: true }
`))
	s.as("submitter").do("POST /v1/runs?wait=1m", `{"machine": "desk", "id": "d"}`).is(201, "completed in done: sorry")
	for _, line := range []string{"GET /v1/runs/d/history", "GET /v1/runs/d/events"} {
		for user, shown := range map[string]bool{"submitter": false, "observer": true} {
			if r := s.as(user).do(line, "").want(200); strings.Contains(r.body, "SECRET") != shown {
				t.Errorf("%s gives the %s %s", line, user, r.body)
			}
		}
	}
}

func TestASubmitterIsNotGivenTheChecksumOfAPrivateText(t *testing.T) {
	t.Parallel()
	s := guarded(t, "--offer", "screen", rig.Write(t, t.TempDir(), "screen.yaml", `
agents:
  - { id: judge, type: command, format: jsonl, command: [sh, -c, 'head -n 1 | sed -E ''s/.*("id":"[^"]*").*/{\1, "stream": "no", "output": "no"}/''; cat >/dev/null'] }
fsm:
  name: screen
  initialState: judge
  context: { trusted: { type: string, private: true } }
  states:
    judge: { call: judge, into: trusted, transitions: [{ toState: done }] }
    done: { terminal: true, output: thanks }
`))
	s.as("submitter").do("POST /v1/runs?wait=1m", `{"machine": "screen", "id": "s"}`).is(201, "completed in done: thanks")
	sum := fmt.Sprint(crc32.ChecksumIEEE([]byte("no")))
	for _, line := range []string{"GET /v1/runs/s/history", "GET /v1/runs/s/events"} {
		for user, given := range map[string]bool{"submitter": false, "observer": true} {
			if r := s.as(user).do(line, "").want(200); strings.Contains(r.body, sum) != given {
				t.Errorf("%s gives the %s %s", line, user, r.body)
			}
		}
	}
}

func TestASubmitterAnswersItsRunsChildButDoesNotSeeIt(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	me, other := s.as("submitter"), s.as("submitter-other")
	for _, direct := range []bool{false, true} {
		root := me.do("POST /v1/runs?wait=1m", `{"machine": "broker"}`).is(201, "waiting in pass")
		child, to := root.Waiting[0].Run, root.ID
		if direct {
			to = child
		}
		me.do("GET /v1/runs/"+child, "").refused(404, notFound, "no run")
		me.do("POST /v1/runs/"+child+"/cancel", "").refused(404, notFound, "no run")
		other.do("POST /v1/runs/"+to+"/answer", `{"context": {"reason": "theirs"}}`).refused(404, notFound, "no run")
		next := me.do("POST /v1/runs/"+to+"/answer?wait=1m", `{"context": {"reason": "mine"}}`).is(200, "waiting in pass")
		if w := next.Waiting[0]; next.ID != root.ID || w.Field != "verdict" || w.Label != "" {
			t.Errorf("run %s waits for %+v", next.ID, w)
		}
		me.do("POST /v1/runs/"+to+"/answer", `{"context": {"verdict": "pay"}}`).want(409)
		s.do("POST /v1/runs/"+to+"/answer", `{"context": {"verdict": "no"}}`).want(200)
		me.do("GET /v1/runs/"+root.ID+"?wait=1m", "").is(200, "completed in done: mine: no")
	}
}

func TestASubmittersThreadsAndKeysAreItsOwn(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	serveParrot(s, stageworker.New(s.conn("worker-parrot"), stageworker.Config{}))
	for _, turn := range []struct{ user, thread, word, want string }{
		{"submitter", "chat", "one", "one"},
		{"submitter-other", "chat", "two", "two"},
		{"operator", "chat", "three", "three"},
		{"submitter-other", "submitter/chat", "four", "four"},
		{"operator", "submitter/chat", "five", "one five"},
		{"submitter", "chat", "six", "one five six"},
	} {
		body := fmt.Sprintf(`{"machine": "talk", "thread": %q, "input": %q}`, turn.thread, turn.word)
		if run := s.as(turn.user).do("POST /v1/runs?wait=1m", body).is(201, "completed in done: "+turn.want); run.Thread != turn.thread {
			t.Errorf("the %s is shown the thread %q", turn.user, run.Thread)
		}
	}
	must(s.conn("operator").RequestWithContext(s.ctx, subjects.Default.Start("talk"), []byte(`{"thread": "submitter/chat"}`)))(t)
	rig.Await(t, "a start on a subject to be refused the thread", func() bool {
		return strings.Contains(s.do("GET /refused", "").body, "does not tell who has sent")
	})
	if runs := decoded[schemas.Page[schemas.Summary]](s.do("GET /v1/runs?thread=submitter/chat", "")); len(runs.Items) != 3 {
		t.Errorf("the thread has %d runs", len(runs.Items))
	}
	for _, user := range []string{"submitter", "submitter-other"} {
		s.as(user).do("POST /v1/runs", `{"machine": "talk"}`, "Idempotency-Key", "1").want(201)
	}
}

func TestATokenHasWhatIsOfferedOnAStandbyTooUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	s.base = "http://" + rig.Address(t)
	s.Coordinator("--nkey", filepath.Join(s.keys, "coordinator.nk"), "--http", s.address(), "--offer", "claim")
	me, other := s.as("submitter"), s.as("submitter-other")
	if page := decoded[schemas.Page[struct{ Name string }]](me.do("GET /v1/machines", "")); fmt.Sprint(page.Items) != "[{claim}]" {
		t.Errorf("a submitter is offered %v", page.Items)
	}
	me.do("GET /v1/machines/keep", "").refused(404, notFound, "--offer")
	me.do("POST /v1/runs", `{"machine": "keep"}`).refused(403, refused, "--offer")
	if r := me.do("POST /v1/runs?wait=1m", `{"machine": "claim", "id": "c"}`).want(201); strings.Contains(r.body, "SECRET") {
		t.Errorf("the submitter sees %s", r.body)
	}
	other.do("GET /v1/runs/c", "").refused(404, notFound, "no run")
	rig.Stagebell(t, "access", s.keys, "--remove", "submitter-other").Output(t)
	rig.Await(t, "the token to be revoked", func() bool { return other.do("GET /v1/runs/c", "").status == 401 })
	me.do("POST /v1/runs/c/cancel?wait=1m", "").is(200, "cancelled in explain")
}
