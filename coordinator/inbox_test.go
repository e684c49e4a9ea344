package coordinator_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestBadMessagesAreKeptAndBlockNothing(t *testing.T) {
	r := newRig(t)
	r.lead(gate)
	refused := r.events(schemas.EventRefused)
	r.start("gate", "open")
	bad := []struct{ subject, body, reason string }{
		{"stagebell.input.gat", "x", "did you mean gate"},
		{"stagebell.input.gate.a.b", "x", "too many tokens"},
		{"stagebell.input.gate.a/b", "x", "letters, digits"},
		{"stagebell.input.gate", "\xff", "not UTF-8"},
		{"stagebell.input.gate.open", "other", "exists already"},
		{"stagebell.start.gate", "{", "must be JSON"},
		{"stagebell.start.gate", `{"id": 7}`, "id must be a string, not the JSON number"},
		{"stagebell.start.gate", `{"inptu": "x"}`, "inptu"},
		{"stagebell.start.gate", `{"context": {"verdict": "go"}}`, "input: true"},
		{"stagebell.answer.nobody.verdict", "go", "no run"},
		{"stagebell.answer.open.verdict", "maybe", "one of go, again"},
		{"stagebell.answer.open", "go", "must be JSON"},
		{"stagebell.answer.open", `{"notes": "kept?", "verdict": 1}`, "one of go, again"},
	}
	for _, message := range bad {
		r.publish(message.subject, message.body)
		if e := receive(r, refused); !strings.Contains(e.Reason, message.reason) {
			t.Errorf("%s %q: the reason is %q, want %q in it", message.subject, message.body, e.Reason, message.reason)
		}
	}
	r.publish("stagebell.answer.open.verdict", " GO\r\n")
	r.wantOutput("open", "1 ")

	// A refusal that is in a run's history is announced before it is kept; this one is announced after.
	r.publish("stagebell.answer.open.verdict", "go")
	receive(r, refused)
	kept := map[string]bool{}
	for refusal, err := range r.Refused(r.ctx) {
		r.check(err)
		kept[refusal.Subject+string(refusal.Body)] = true
	}
	for _, message := range bad {
		if !kept[message.subject+message.body] {
			t.Errorf("%s %q was not kept", message.subject, message.body)
		}
	}
}

func TestASecondClickDoesNotAnswerTheNextVisit(t *testing.T) {
	r := newRig(t)
	first := r.lead(gate)
	r.start("gate", "r")
	first.Close()
	refused := r.events(schemas.EventRefused)
	r.publish(ns.Answer("r", "verdict"), "again")
	r.publish(ns.Answer("r", "verdict"), "again")
	r.lead("")
	if e := receive(r, refused); !strings.Contains(e.Reason, "before the run asked") {
		t.Errorf("the reason is %q", e.Reason)
	}
	must(r.js.PublishMsg(r.ctx, &nats.Msg{
		Subject: ns.Answer("r", "verdict"), Data: []byte("go"), Header: nats.Header{protocol.VisitHeader: {"1"}},
	}))(t)
	if e := receive(r, refused); !strings.Contains(e.Reason, "visit 1") {
		t.Errorf("the reason is %q", e.Reason)
	}
	r.publish(ns.Answer("r", "verdict"), "go")
	r.wantOutput("r", "2 ")
}

func TestAnAnswerStampedInTimeBeatsATimerThatIsOverdue(t *testing.T) {
	r := newRig(t)
	first := r.lead(`
fsm:
  name: deadline
  initialState: ask
  context: { ok: { type: bool } }
  states:
    ask:
      requires: [{ name: ok, from: user }]
      transitions: [{ toState: late, after: 3s }, { toState: answered }]
    answered: { terminal: true, output: answered }
    late: { terminal: true, output: late }
`)
	r.start("deadline", "early")
	r.start("deadline", "tardy")
	due := must(r.Show(r.ctx, "tardy"))(t).Due
	first.Close()
	r.publish(ns.Answer("early", "ok"), "yes")
	<-time.After(time.Until(due.Std())) // the deadline itself is what is waited for
	r.publish(ns.Answer("tardy", "ok"), "yes")
	r.lead("")
	r.wantOutput("early", "answered")
	r.wantOutput("tardy", "late")
}

func TestAnAnswerThatIsSentAgainIsAppliedOnce(t *testing.T) {
	r := newRig(t)
	first := r.lead(gate)
	r.start("gate", "r")
	send := func(ageMS int) {
		request := protocol.AnswerRequest{Run: "r", Request: "q1", AgeMS: ageMS, Given: protocol.Given{Text: map[string]string{"notes": "once"}}}
		reply := must(r.nc.RequestWithContext(r.ctx, topology.API(ns, topology.APIAnswer), must(json.Marshal(request))(t)))(t)
		if code := reply.Header.Get(protocol.CodeHeader); code != "" {
			t.Fatalf("%s: %s", code, reply.Data)
		}
	}
	send(5)
	send(0)
	first.Close()
	r.lead("")
	send(500)
	for range 100 {
		r.check(r.Answer(r.ctx, client.Answer{Run: "r", Text: map[string]string{"notes": "x"}}))
	}
	send(900)
	r.check(r.Answer(r.ctx, client.Answer{Run: "r", Text: map[string]string{"verdict": "go"}}))
	r.wantOutput("r", `1 ["once"`+strings.Repeat(`,"x"`, 100)+"]")
}

func TestAnAnswerByRequestDoesNotOvertakeOneInTheInbox(t *testing.T) {
	r := newRig(t)
	first := r.lead(gate)
	r.start("gate", "r")
	first.Close()
	for range 3000 {
		r.check(r.nc.Publish(ns.Input("gate", ""), nil))
	}
	r.publish(ns.Answer("r", "notes"), "early")
	r.lead("")
	r.check(r.Answer(r.ctx, client.Answer{Run: "r", Text: map[string]string{"verdict": "go"}}))
	r.wantOutput("r", `1 ["early"]`)
}

const outer = gate + `---
fsm:
  name: outer
  initialState: ask
  states:
    ask: { call: gate, loop: { max: 2 }, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: pair
  initialState: ask
  states:
    ask: { parallel: [{ call: gate, name: left }, { call: gate, name: right }], transitions: [{ toState: done }] }
    done: { terminal: true }
`

func (r *rig) awaitQuestions(id string, n int) {
	r.t.Helper()
	must(r.Until(r.ctx, id, func(run *schemas.Run) bool { return len(run.Waiting) == n && run.Status == schemas.StatusWaiting }))(r.t)
}

func TestAnAnswerToAParentReachesTheChildThatAsksOnce(t *testing.T) {
	r := newRig(t)
	first := r.lead(outer)
	r.start("outer", "r")
	r.awaitQuestions("r", 2)
	for range 2 { // the second child must not take the repeat
		request := protocol.AnswerRequest{Run: "r", Request: "q1", Given: protocol.Given{Text: map[string]string{"verdict": "go"}}}
		reply := must(r.nc.RequestWithContext(r.ctx, topology.API(ns, topology.APIAnswer), must(json.Marshal(request))(t)))(t)
		if code := reply.Header.Get(protocol.CodeHeader); code != "" {
			t.Fatalf("%s: %s", code, reply.Data)
		}
		must(r.Until(r.ctx, "r", func(run *schemas.Run) bool { return run.Progress.Succeeded == 1 && len(run.Waiting) == 2 }))(t)
	}
	first.Close()
	r.publish(ns.Answer("r", "notes"), "a")
	r.publish(ns.Answer("r", "notes"), "b")
	r.publish(ns.Answer("r", "verdict"), "go")
	r.lead("")
	r.wantOutput("r", `1 ["a","b"]`)
}

func TestAnAnswerThatTwoChildrenAskForIsRefusedWithTheirIDs(t *testing.T) {
	r := newRig(t)
	r.lead(outer)
	refused := r.events(schemas.EventRefused)
	r.start("pair", "r")
	r.awaitQuestions("r", 4)
	r.publish(ns.Answer("r", "verdict"), "go")
	if e := receive(r, refused); !strings.Contains(e.Reason, "2 runs under r wait for verdict") {
		t.Errorf("refused with %q", e.Reason)
	}
}

func TestAnEventToAParentReachesAChildThatHasYetToWaitForIt(t *testing.T) {
	r := newRig(t)
	r.lead(`
fsm:
  name: late
  initialState: first
  context: { go: { type: bool }, note: { type: string } }
  states:
    first: { requires: [{ name: go, from: user }], transitions: [{ toState: second }] }
    second: { requires: [{ name: note, from: event }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.note }}" }
---
fsm: { name: above, initialState: ask, states: { ask: { call: late, transitions: [{ toState: done }] }, done: { terminal: true } } }
`)
	r.start("above", "r")
	r.awaitQuestions("r", 1)
	r.publish(ns.Answer("r", "note"), "early")
	r.publish(ns.Answer("r", "go"), "true")
	r.wantOutput("r", "early")
}

func TestAStartThatWasAcknowledgedBySubjectIsARun(t *testing.T) {
	r := newRig(t)
	r.lead(gate)
	for i := range 100 {
		id := fmt.Sprint("r", i)
		r.publish(ns.Input("gate", id), "x")
		if i%2 == 0 {
			must(r.Show(r.ctx, id))(t)
		} else {
			r.check(r.Cancel(r.ctx, id))
		}
	}
}

func TestARunHasKeysThatNoOtherWithItsIDHas(t *testing.T) {
	keys := map[string]bool{}
	for range 2 {
		r := openRig(t)
		r.lead(pipeline)
		for _, agent := range []string{"first", "second"} {
			r.serve(agent, func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
				return stageworker.Result{Output: call.Key}, nil
			})
		}
		for range 2 {
			keys[*must(r.Run(r.ctx, client.Start{Machine: "line", ID: "order-7"}))(t).Output] = true
			r.check(r.Purge(r.ctx, "order-7"))
		}
	}
	if len(keys) != 4 {
		t.Errorf("four runs had the keys %v", keys)
	}
}

func TestAnAnswerReadsNoChildThatCannotTakeIt(t *testing.T) {
	r := newRig(t)
	const children = 40
	r.lead(gate + `---
fsm:
  name: wide
  initialState: ask
  states:
    ask: { forEach: "lists.range(40)", call: gate, concurrency: 40, transitions: [{ toState: done }] }
    done: { terminal: true }
`)
	r.start("wide", "root")
	r.awaitQuestions("root", 2*children)
	reads := must(r.nc.SubscribeSync("$JS.API.STREAM.MSG.GET." + topology.RunStream(ns)))(t)
	count := func(field, refusal string) int {
		before, _, _ := reads.Pending()
		r.wantRefusal(r.Answer(r.ctx, client.Answer{Run: "root", Text: map[string]string{field: "go"}}), refusal)
		r.check(r.nc.Flush())
		after, _, _ := reads.Pending()
		return after - before
	}
	if asked, mistyped := count("verdict", "runs under root"), count("verdcit", "verdcit"); asked < children || mistyped > children/2 {
		t.Errorf("the field that all ask for took %d reads, and a mistyped one %d", asked, mistyped)
	}
}
