package gateway

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

var (
	storedRuns = flag.Int("runs", 1000, "how many runs BenchmarkPages stores")
	longEvents = flag.Int("events", 2000, "about how many events its longest run has")
)

// BenchmarkPages times whole responses over HTTP. The runs that pages single out are the oldest, and the
// long run's revisions lie among everyone else's.
func BenchmarkPages(b *testing.B) {
	r, began := newRig(b), time.Now()
	r.shut.Store(true)
	r.claim("failed", "5 Tile")
	r.shut.Store(false)
	for i := range 2 * sampledRuns {
		r.claim(fmt.Sprint("asks-", i), "500 Roof")
		r.claim(fmt.Sprint("paid-", i), "5 Tile")
	}
	r.start(client.Start{Machine: "survey"})
	for range refusalsPerPage {
		r.refuse("stagebell.input.nobody", "text")
	}
	must(r.Client().Start(b.Context(), client.Start{Machine: "count", ID: "long", Context: map[string]any{"left": *longEvents*4/7 + 2}}))
	r.fill(*storedRuns)
	r.parked("long")
	last := must(r.Client().Recent(b.Context(), schemas.RecentRequest{Run: "long", Limit: 1}))[0].Seq
	fmt.Printf("stored %d runs, one with %d events, in %s\n",
		tallyOf(must(collect(r.Client().Census(b.Context(), client.Filter{})))).All, last, time.Since(began).Round(time.Second))
	middle := must(r.Client().Peek(b.Context(), fmt.Sprint("r", *storedRuns/2)))

	for _, p := range [][2]string{
		{"runs", "/"}, {"runs-rare", "/?status=failed"}, {"runs-deep", "/?after=" + protocol.CursorAfter(schemas.Summary{ID: middle.ID, Started: middle.Started})},
		{"inbox", "/inbox"}, {"machines", "/machines"}, {"machine-old", "/machines/claim"}, {"machine-busy", "/machines/bulk"},
		{"machine-long", "/machines/count"}, {"run", "/runs/asks-0"}, {"run-long", "/runs/long"},
		{"run-long-middle", fmt.Sprint("/runs/long?before=", last/2)}, {"fork", "/runs/long/fork"}, {"workers", "/workers"}, {"refused", "/refused"},
	} {
		b.Run(p[0], func(b *testing.B) {
			var worst time.Duration
			for b.Loop() {
				began := time.Now()
				if page := fetch(b, "GET", r.url+p[1], ""); page.status != 200 {
					b.Fatal(page.body)
				}
				worst = max(worst, time.Since(began))
			}
			b.ReportMetric(worst.Seconds()*1000, "worst-ms")
		})
	}
}

// fill starts runs of which one in ten waits for a person, and the rest complete at once.
func (r *rig) fill(runs int) {
	r.Apply(`
fsm:
  name: bulk
  initialState: sort
  context: { fine: { type: bool } }
  states:
    sort: { transitions: [{ toState: ask, guards: ["input == '0'"] }, { toState: done }] }
    ask: { requires: [{ name: fine, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true }
`)
	var starts errgroup.Group
	starts.SetLimit(500)
	for i := range runs {
		starts.Go(func() error {
			_, err := r.Client().Start(r.t.Context(), client.Start{Machine: "bulk", ID: fmt.Sprint("r", i), Input: fmt.Sprint(i % 10)})
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		r.t.Fatal(err)
	}
}
