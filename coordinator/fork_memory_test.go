package coordinator_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const talk = `
fsm:
  name: talk
  initialState: one
  context: { word: { type: string, default: three } }
  states:
    one:   { call: parrot, input: one, transitions: [{ toState: many }] }
    many:  { call: parrot, input: more, loop: { max: 5 }, transitions: [{ toState: two }] }
    two:   { call: parrot, input: two, transitions: [{ toState: three }] }
    three: { call: parrot, input: "{{ context.word }}", transitions: [{ toState: done }] }
    done:  { terminal: true, output: "{{ run.thread }}:{{ output }}" }
`

// parrot says all that it has been told, oldest first. Its entries are large, and in a namespace that no definition names.
func parrot(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
	input, err := call.Input()
	if err != nil {
		return stageworker.Result{}, err
	}
	entries, err := call.Recall("its own", schemas.MaxMemoryEntries)
	if err != nil {
		return stageworker.Result{}, err
	}
	var said string
	for _, e := range entries {
		said += " " + e.Input
	}
	return stageworker.Result{Output: said + " " + input}, call.Remember("its own", input, strings.Repeat("x", schemas.MaxMemoryBytes))
}

func TestAForkBeginsWithTheMemoryBeforeItsVisitAndKeepsItApart(t *testing.T) {
	r := newRig(t)
	r.lead(talk)
	r.serve("parrot", parrot)
	const before = " one more more more more more two"
	for id, thread := range map[string]string{"own": "own", "named": "ann"} {
		start := client.Start{Machine: "talk", ID: id}
		if id == "named" {
			start.Thread = thread
		}
		must(r.Start(r.ctx, start))(t)
		r.wantOutput(id, thread+":"+before+" three")
		fork, again := id+"-fork", id+"-again"
		must(r.Fork(r.ctx, client.Fork{Run: id, At: "two", ID: fork, Text: map[string]string{"word": "trial"}}))(t)
		r.wantOutput(fork, fork+":"+before+" trial")

		r.check(r.Purge(r.ctx, id))
		r.check(r.AwaitErased(r.ctx))
		must(r.Fork(r.ctx, client.Fork{Run: fork, At: "three", ID: again, Text: map[string]string{"word": "last"}}))(t)
		r.wantOutput(again, again+":"+before+" last")
	}
	must(r.Start(r.ctx, client.Start{Machine: "talk", ID: "later", Thread: "ann"}))(t)
	r.wantOutput("later", "ann:"+before+" three"+before+" three")
}
