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

func support(prompt, gate string) string {
	return `agents: [{ id: support, type: react, model: { provider: openai }, system_prompt: ` + prompt +
		`, tools: [{ name: refund, type: command, command: [refund], needs_approval: ` + gate + ` }] }]`
}

func TestAWorkerThatLacksAGateGetsNoCallEvenIfItIsAlone(t *testing.T) {
	r := newRig(t)
	r.lead(support("new", "true"))
	yields := func(worker, yaml string) bool {
		var welcome protocol.Welcome
		hello := schemas.Hello{Worker: worker, Entry: r.sources(yaml)[0].Entry}
		r.check(json.Unmarshal(must(r.nc.RequestMsg(&nats.Msg{Subject: topology.Worker(ns, "support"), Data: []byte(schemas.JSON(hello))}, time.Minute))(t).Data, &welcome))
		return welcome.Yield
	}
	delegated := r.events(schemas.EventDelegate)
	r.start("support", "r")
	if !yields("none", support("new", "false")) || !must(r.Show(t.Context(), "r"))(t).Waiting[0].Unserved {
		t.Error("a worker without the gate counts as serving")
	}
	// One that is behind only in its prompt yields until the mesh is sure that there is no better.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		for worker, gate := range map[string]string{"none": "false", "looser": `"arguments.amount > 50"`} {
			if !yields(worker, support("new", gate)) {
				t.Fatalf("a worker with needs_approval: %s may take calls", gate)
			}
		}
		if !yields("older", support("old", "true")) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("a worker that has the gate never serves")
		}
	}
	if !yields("none", support("new", "false")) {
		t.Error("a worker without the gate may take calls")
	}

	r.wantGated(receive(r, delegated))
}

// wantGated checks that an attempt goes only to a worker whose claim says gated.
func (r *rig) wantGated(attempt schemas.Event) {
	r.t.Helper()
	claim := protocol.Write{Op: protocol.OpClaim, Token: attempt.Call, Holder: "h"}
	if reply := r.write(attempt.Agent, attempt.Run, claim); reply.Verdict != protocol.VerdictTaken {
		r.t.Errorf("a worker that knows no gates is told %q", reply.Verdict)
	}
	claim.Gated = true
	if reply := r.write(attempt.Agent, attempt.Run, claim); reply.Verdict != protocol.VerdictGo {
		r.t.Errorf("a worker that knows them is told %q", reply.Verdict)
	}
}

func TestAWorkerThatWouldIgnoreAttachedFilesGetsNoCall(t *testing.T) {
	r := newRig(t)
	r.lead(`fsm: { name: reading, initialState: a, context: { scan: { type: blob, input: true } },
  states: { a: { call: reader, attach: [scan], transitions: [{ toState: z }] }, z: { terminal: true } } }`)
	delegated := r.events(schemas.EventDelegate)
	r.start("reading", "r")
	r.wantGated(receive(r, delegated))

	r.serve("reader", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		return stageworker.Result{Output: fmt.Sprint("claimed first: ", call.Ask)}, nil
	})
	r.start("reading", "next")
	r.wantOutput("next", "claimed first: true")
}

func TestTheCatalogKnowsWhatAnAgentMayCall(t *testing.T) {
	const (
		caller = "agents: [{ id: clerk, type: external, calls: [payout] }]\n"
		payout = "fsm: { name: payout, initialState: a, states: { a: { terminal: true } } }\n"
	)
	r := newRig(t)
	r.lead(payout)
	refused := func(err error, want string) {
		t.Helper()
		if schemas.CodeOf(err) != schemas.CodeRefused || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
	apply := func(yaml string) error {
		_, err := r.Apply(t.Context(), r.sources(yaml)...)
		return err
	}
	refused(apply(strings.Replace(caller, "payout", "payou", 1)), "clerk may call payou, which is not defined")
	r.check(apply(caller))
	_, err := r.Deploy(t.Context(), client.Change{Remove: []string{"payout"}})
	refused(err, "payout stays, since clerk calls it")
	refused(apply(strings.Replace(payout, "states:", "policy: { concurrency: { max: 1 } }, states:", 1)), "clerk would call payout")
	refused(apply(`fsm: { name: again, initialState: a, triggers: [{ name: t, event: { machine: payout, type: completed }, start: { input: x } }],
  states: { a: { call: clerk, transitions: [{ toState: b }] }, b: { terminal: true } } }`), "cycle")
}
