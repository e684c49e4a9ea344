package llm_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// stalls is a tool whose first call lasts until it is cancelled.
func stalls(l *ledger, began chan<- struct{}) func(context.Context, tool.Call) (string, error) {
	return func(ctx context.Context, call tool.Call) (string, error) {
		_, _ = l.run(ctx, call)
		if len(l.all()) == 1 {
			close(began)
			<-ctx.Done()
		}
		return "late", ctx.Err()
	}
}

func TestReplacementGoesOnFromTheCheckpoint(t *testing.T) {
	for _, format := range []fake.Format{fake.Chat, fake.Messages} {
		for _, prompt := range []string{"Be brief.", "Be thorough."} {
			t.Run(fmt.Sprint(format, " ", prompt), func(t *testing.T) {
				r := script(t, calls("pay", "{}"), calls("pay", "{}", "ghost", "{}"), calls("ship", "{}"), says("done"))
				r.format = format
				var pay, ship ledger
				began := make(chan struct{})
				tools := ", tools: [" + r.tool("pay", pay.run) + ", " + r.tool("ship", stalls(&ship, began)) + "]"
				id := r.react("system_prompt: Be brief." + tools).start(client.Start{Machine: "aide", Input: "an order"})
				<-began
				run := r.react("system_prompt: " + prompt + tools).wait(id)

				r.wantOutput(run, "done")
				paid, shipped, last := pay.all(), ship.all(), r.requests(4)[3]
				if len(paid) != 2 || paid[0].Key == paid[1].Key || len(shipped) != 2 || shipped[0].Key != shipped[1].Key || run.Usage.Requests != 4 {
					t.Errorf("paid %v, shipped %v, used %+v", paid, shipped, run.Usage)
				}
				if prompt == "Be brief." {
					wantResults(t, last.Last(), "late")
				} else {
					wantIn(t, last.Messages[0].Text, "an order", "pay {} returned:\nok", "ship {} returned:\nlate")
					if last.System != prompt {
						t.Errorf("the prompt is %q", last.System)
					}
				}
			})
		}
	}
}

func TestAttemptAfterATimeoutRunsOnlyTheUnfinishedTool(t *testing.T) {
	r := script(t, calls("pay", "{}", "ship", "{}"), says("done"))
	var pay, ship ledger
	r.react("timeout: 3s, retry: { attempts: 5, backoff: 0s }, tools: [" + r.tool("pay", pay.run) + ", " + r.tool("ship", stalls(&ship, make(chan struct{}))) + "]")
	r.wantOutput(r.run("aide", "an order"), "done")
	wantResults(t, r.requests(2)[1].Last(), "ok", "late")
	if len(pay.all()) != 1 {
		t.Errorf("paid %v", pay.all())
	}
}

func TestCheckpointEveryBoundsWhatIsLost(t *testing.T) {
	hold, held := make(chan struct{}), make(chan struct{})
	n := 0
	r := newRig(t, fake.Func(t, func(*fake.Request) fake.Reply {
		n++
		switch n {
		case 4:
			close(held)
			return fake.Reply{Text: "wait", Hold: hold}
		case 5:
			return writes("grade", `"pass"`, "remarks", `"ok"`)
		}
		return calls("readContext", `{"field":"essay"}`)
	}))
	yaml := grading("checkpointEvery: 2", "")
	id := r.serve(yaml).start(client.Start{Machine: "grading"})
	<-held
	r.wantOutput(r.serve(yaml).wait(id), "pass/ok")
	if got := len(r.requests(5)[4].Messages); got != 5 {
		t.Errorf("the replacement sent %d messages, want the opening and two exchanges", got)
	}
}

const counting = `
fsm:
  name: counting
  initialState: count
  context: { n: { type: int } }
  states:
    count: { call: aide, into: n, retry: { attempts: %d, backoff: 0s }, transitions: [{ toState: done }] }
    done: { terminal: true }
`

func TestUselessAnswerIsNotGivenAgain(t *testing.T) {
	for name, attempts := range map[string]int{"by a retry": 2, "by an operator": 1} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Func(t, func(request *fake.Request) fake.Reply {
				switch last := request.Last(); {
				case last.Text == "go":
					return calls("pay", "{}")
				case strings.Contains(last.Text, "not accepted"):
					return says("7")
				}
				return says("seven")
			}))
			var pay ledger
			run := r.serve(fmt.Sprintf(counting, attempts)+aide("tools: ["+r.tool("pay", pay.run)+"]")).run("counting", "go")
			if attempts == 1 {
				r.wantError(run, schemas.KindInvalidOutput, "whole number")
				if err := r.Client().Retry(r.ctx, client.Retry{Run: run.ID}); err != nil {
					t.Fatal(err)
				}
				run = r.wait(run.ID)
			}
			r.wantOutput(run, "7")
			if len(pay.all()) != 1 {
				t.Errorf("paid %v", pay.all())
			}
		})
	}
}

func TestARetryWithAnotherInputBeginsANewConversation(t *testing.T) {
	const refunds = `
fsm:
  name: refunds
  initialState: refund
  context: { order: { type: string, default: "order 7" } }
  states:
    refund: { call: aide, input: "{{ context.order }}", timeout: 3s, transitions: [{ toState: done }] }
    done: { terminal: true }
`
	r := script(t, calls("pay", `{"order":7}`), says("done"))
	var pay ledger
	run := r.serve(refunds+aide("tools: ["+r.tool("pay", stalls(&pay, make(chan struct{})))+"]")).run("refunds", "")
	if err := r.Client().Retry(r.ctx, client.Retry{Run: run.ID, Text: map[string]string{"order": "order 8"}}); err != nil {
		t.Fatal(err)
	}
	r.wantOutput(r.wait(run.ID), "done")
	if sent := r.requests(2)[1].Messages; len(sent) != 1 || sent[0].Text != "order 8" || len(pay.all()) != 1 {
		t.Errorf("the model was sent %+v, and the tool had %v", sent, pay.all())
	}
}
