//go:build linux

package bench

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Both machines have an agent save a checkpoint and propose a payment, and then wait for a person. One keeps the proposal
// in a field and parks, and in the other the call is suspended.
const proposals = `
agents: [{ id: proposer, type: external }]
---
fsm:
  name: parks
  initialState: propose
  context: { proposal: { type: json }, verdict: { type: enum, values: [approve, reject] } }
  states:
    propose: { call: proposer, writes: [proposal], transitions: [{ toState: ask }] }
    ask: { requires: [{ name: verdict, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: suspends
  initialState: propose
  states:
    propose: { call: proposer, transitions: [{ toState: done }] }
    done: { terminal: true }
`

func propose(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
	if call.Resumed > 0 {
		return stageworker.Result{Output: "paid"}, nil
	}
	err, arguments := call.Checkpoint([]byte(noise())), map[string]any{"amount": 80, "order": call.Key}
	if call.Machine == "parks" {
		return stageworker.Result{Set: map[string]any{"proposal": arguments}}, err
	}
	return stageworker.Result{Needs: []schemas.Need{{ID: call.Key, Tool: "pay", Arguments: schemas.Value{Inline: arguments}}}}, err
}

// BenchmarkSuspended compares the memory that an idle mesh needs for calls that wait for approval, and for parked runs. The
// worker has 256 slots, so the calls could not all come to wait if each kept one.
func BenchmarkSuspended(b *testing.B) {
	const runs, turns = 10_000, 3
	idleMB := func(machine string) float64 {
		s := newStage(b)
		defer s.Servers[0].Kill()
		s.apply(proposals)
		s.worker.Handle("proposer", propose)
		s.rate(runs, inFlight/4, func(i int) error {
			id, err := s.Start(s.ctx, client.Start{Machine: machine, ID: "p" + strconv.Itoa(i), Input: noise()})
			if err != nil {
				return err
			}
			run, err := s.WaitParked(s.ctx, id)
			if err == nil && (run.Status != schemas.StatusWaiting || len(run.Waiting) != 1 || run.Waiting[0].From != schemas.FromUser) {
				err = errors.New("it does not wait for a person: " + schemas.JSON(run))
			}
			return err
		})
		rig.Await(b, "the worker to have no call", func() bool {
			for status, err := range s.Workers(s.ctx) {
				if s.check(err); status.Running+status.Queued > 0 {
					return false
				}
			}
			return true
		})
		time.Sleep(settling)
		return s.memoryMB("VmRSS")
	}
	var suspended, ratios, bare []float64
	for i := range turns {
		suspended = append(suspended, idleMB("suspends"))
		ratios = append(ratios, suspended[i]/idleMB("parks"))
		bare = append(bare, suspended[i]/idleMB("gate")) // which has called nobody, and has no checkpoint
	}
	b.ReportMetric(median(suspended), "suspended-MB")
	b.ReportMetric(median(ratios), "suspended/parked")
	b.ReportMetric(median(bare), "suspended/bare")
}
