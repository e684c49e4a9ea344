//go:build linux

package bench

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/stageworker"
)

// A run of rounds makes n calls, one after another, and keeps their outputs. It then fails, unless it has a divisor.
const rounds = `
fsm:
  name: rounds
  initialState: work
  policy: { maxVisits: 0 }
  context: { n: { type: int, input: true }, divisor: { type: int, input: true }, log: { type: list } }
  states:
    work:
      call: %s
      onExit: [{ append: { log: ["{{ output }}"] } }]
      transitions: [{ toState: work, guards: ["visits.work < context.n"] }, { toState: divide }]
    divide: { call: echo, transitions: [{ toState: done, guards: ["1 / context.divisor > 0"] }] }
    done: { terminal: true, output: "{{ size(context.log) }}" }
`

func (s *stage) rounds(id string, n, divisor int) error {
	_, err := s.Start(s.ctx, client.Start{Machine: "rounds", ID: id, Input: noise(), Context: map[string]any{"n": n, "divisor": divisor}})
	if err == nil {
		_, err = s.Wait(s.ctx, id)
	}
	return err
}

// BenchmarkLongRun repairs a run that has failed after n visits.
func BenchmarkLongRun(b *testing.B) {
	sizes(b, 500, func(s *stage, n int) {
		s.apply(fmt.Sprintf(rounds, "echo"))
		s.timed("run", func() error { return s.rounds("long", n, 0) })
		s.age()
		s.counted("show", 1, s.prints("failed", "show", "long", "--json"))
		s.counted("fork", 1, func() int {
			s.check(s.cli("fork", "long", "--at", "divide", "--id", "twin", "--set", "divisor=1"))
			return s.prints(strconv.Itoa(n)+"\n", "wait", "twin")()
		})
		s.counted("retry", 1, s.prints(strconv.Itoa(n)+"\n", "retry", "long", "--set", "divisor=1", "--wait"))
	})
}

// BenchmarkFollow reads all events of an ended run through each interface: of one with n visits, and of one with n children.
func BenchmarkFollow(b *testing.B) {
	eachSize(b, 500, func(b *testing.B, n int) {
		s := newServed(b)
		s.apply(fmt.Sprintf(rounds, "echo"))
		s.check(s.rounds("long", n, 1))
		s.each("wide", "one", n)
		s.age()
		for _, run := range []string{"long", "wide"} {
			events := yields(s.stage, s.Follow(s.ctx, run))()
			if events < 3*n {
				b.Fatalf("%s has only %d events", run, events)
			}
			s.counted(run+"-client", events, yields(s.stage, s.Follow(s.ctx, run)))
			s.counted(run+"-cli", events, s.prints("\n", "tail", run, "--json"))
			s.counted(run+"-http", events, s.shows("\nevent: ", "/v1/runs/"+run+"/events"))
			s.inPython(run+"-python", events, fmt.Sprintf("c.events(%q)", run))
		}
	})
}

// BenchmarkSaga cancels a run that has n calls to undo.
func BenchmarkSaga(b *testing.B) {
	sizes(b, 300, func(s *stage, n int) {
		s.apply(`
fsm:
  name: saga
  initialState: book
  context: { n: { type: int, input: true }, reply: { type: string } }
  states:
    book: { forEach: "lists.range(context.n)", call: echo, compensate: unbook, transitions: [{ toState: ask }] }
    ask: { requires: [{ name: reply, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true }`)
		var undone atomic.Int64
		s.worker.Handle("unbook", stageworker.Text(func(context.Context, string) (string, error) {
			undone.Add(1)
			return "", nil
		}))
		s.timed("do", func() error {
			must(s.Start(s.ctx, client.Start{Machine: "saga", ID: "trip", Context: map[string]any{"n": n}}))(s.b)
			_, err := s.WaitParked(s.ctx, "trip")
			return err
		})
		s.counted("undo", n, func() int {
			s.check(s.Cancel(s.ctx, "trip"))
			must(s.Wait(s.ctx, "trip"))(s.b)
			return int(undone.Load())
		})
	})
}
