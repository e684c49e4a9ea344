//go:build linux

package bench

import (
	"context"
	"strconv"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// A run of brittle fails until it is given a divisor, and then waits as one of gate does.
const brittle = `
fsm:
  name: brittle
  initialState: divide
  context: { divisor: { type: int, input: true }, reply: { type: string } }
  states:
    divide: { transitions: [{ toState: ask, guards: ["100 / context.divisor > 0"] }] }
    ask: { requires: [{ name: reply, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true }
`

// BenchmarkBulk compares acting on runs by a filter with starting them.
func BenchmarkBulk(b *testing.B) {
	const runs = 10_000
	s := newStage(b)
	s.apply(brittle)
	starts := s.rate(runs, inFlight, func(i int) error {
		_, err := s.Start(s.ctx, client.Start{Machine: "brittle", ID: "b" + strconv.Itoa(i), Input: payload, Text: map[string]string{"divisor": "0"}})
		return err
	})
	b.ReportMetric(starts, "starts/s")
	compare := func(what string, status schemas.Status, act func(context.Context, schemas.Summary) error) {
		done := 0
		took := s.millis(func() error {
			listing := s.List(s.ctx, client.Filter{Machine: "brittle", Status: status, Oldest: true, Brief: true})
			return client.Bulk(s.ctx, listing, act, func(_ schemas.Summary, err error) {
				s.check(err)
				done++
			})
		})
		if done != runs {
			b.Fatalf("%s took %d runs of %d", what, done, runs)
		}
		b.ReportMetric(took/1000/(runs/starts), what+"/start")
	}
	compare("retry", schemas.StatusFailed, func(ctx context.Context, run schemas.Summary) error {
		return s.Retry(ctx, client.Retry{Run: run.ID, Failed: run.Ended, Text: map[string]string{"divisor": "4"}})
	})
	compare("cancel", schemas.StatusWaiting, func(ctx context.Context, run schemas.Summary) error { return s.Cancel(ctx, run.ID) })
	compare("purge", schemas.StatusCancelled, func(ctx context.Context, run schemas.Summary) error { return s.Purge(ctx, run.ID) })
}
