package gateway

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const fewRuns = 2000

var (
	storedRuns = flag.Int("runs", 2*fewRuns, "how many runs the larger mesh of BenchmarkPages has")
	longEvents = flag.Int("events", 2000, "about how many events the longest run of each has")
	keptStores = flag.String("store", "", "keep its meshes in this folder, and use those that are there")
)

// BenchmarkPages times whole responses over HTTP, from a small mesh and a large one in turn, and reports their medians.
func BenchmarkPages(b *testing.B) {
	small, large := filled(b, fewRuns, *longEvents), filled(b, *storedRuns, *longEvents)
	urls := [2][][2]string{small.pages(fewRuns), large.pages(*storedRuns)}
	for i, p := range urls[0] {
		b.Run(p[0], func(b *testing.B) {
			var times [2][]float64
			for b.Loop() {
				for which := range urls {
					began := time.Now()
					if page := fetch(b, "GET", urls[which][i][1], ""); page.status != 200 {
						b.Fatal(page.body)
					}
					times[which] = append(times[which], time.Since(began).Seconds()*1000)
				}
			}
			median := func(ms []float64) float64 { return slices.Sorted(slices.Values(ms))[len(ms)/2] }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times[0]), "small-ms")
			b.ReportMetric(median(times[1]), "large-ms")
			b.ReportMetric(median(times[1])/median(times[0]), "ratio")
		})
	}
}

// pages returns a name and a URL for every page and filter. The runs that they single out are among the oldest.
func (r *rig) pages(runs int) (all [][2]string) {
	middle := must(r.Client().Peek(r.t.Context(), fmt.Sprint("r", runs/2)))
	at, day := middle.Started.Std().UTC().Format(time.RFC3339), middle.Started.Std().UTC().Format(time.DateOnly)
	after := protocol.CursorAfter(schemas.Summary{ID: middle.ID, Started: middle.Started})
	last := must(r.Client().Recent(r.t.Context(), schemas.RecentRequest{Run: "long", Limit: 1}))[0].Seq
	all = [][2]string{
		{"runs", "/"}, {"runs-oldest", "/?order=oldest"}, {"runs-deep", "/?after=" + after}, {"runs-roots", "/?roots=true"},
		{"runs-machine", "/?machine=order"}, {"runs-children", "/?machine=wrap"}, {"runs-state", "/?machine=order&state=ask"},
		{"runs-failed", "/?status=failed"}, {"runs-stuck", "/?status=running"}, {"runs-none", "/?status=cancelled"},
		{"runs-asking", "/?asking=true"}, {"runs-held", "/?held=true"}, {"runs-uncompensated", "/?uncompensated=true"},
		{"runs-since", "/?since=" + at}, {"runs-until", "/?until=" + at + "&status=failed"}, {"runs-thread", "/?thread=t7"},
		{"runs-number", "/?where=number=7"}, {"runs-customer", "/?where=customer=c3"},
		{"runs-customer-failed", "/?where=customer=c3&status=failed"}, {"runs-two-fields", "/?where=customer=c3&where=region=north"},
		{"inbox", "/inbox"}, {"inbox-oldest", "/inbox?order=oldest"}, {"inbox-newest", "/inbox?order=newest"}, {"inbox-machine", "/inbox?machine=order"},
		{"inbox-customer", "/inbox?where=customer=c3"}, {"inbox-number", "/inbox?where=number=3"},
		{"retry-all", "/bulk/retry?machine=order"}, {"cancel-all", "/bulk/cancel?machine=order&state=ask"},
		{"retry-all-since", "/bulk/retry?since=" + at}, {"retry-all-customer", "/bulk/retry?where=customer=c3"},
		{"retry-all-two-fields", "/bulk/retry?where=customer=c3&where=region=north"},
		{"overview-day", "/overview?period=" + day}, {"overview-month", "/overview?period=" + day[:7]},
		{"overview-customer", "/overview?machine=order&by=customer&period=" + day[:7]}, {"overview-number", "/overview?machine=order&by=number&period=" + day[:7]},
		{"machines", "/machines"}, {"machine", "/machines/order"}, {"machine-long", "/machines/count"}, {"workers", "/workers"}, {"refused", "/refused"},
		{"run-asking", "/runs/r3"}, {"run-failed", "/runs/r0"}, {"run-model", "/runs/r10"}, {"run-parent", "/runs/r8"}, {"transcript", "/runs/r10/transcript"},
		{"run-long", "/runs/long"}, {"run-long-middle", fmt.Sprint("/runs/long?before=", last/2)},
		{"answer", "/runs/r3/answer"}, {"start", "/machines/order/start"}, {"retry", "/runs/r0/retry"}, {"cancel", "/runs/r3/cancel"}, {"fork", "/runs/long/fork"},
		{"search-common", "/?search=kettle"}, {"search-rare", "/?search=no-such-text"}, {"search-error", "/?error=no-such-text"},
	}
	for i := range all {
		all[i][1] = r.url + all[i][1]
	}
	return all
}

// Of each hundred orders 3 fail, 5 ask a person, 2 have a child, and 10 call a model.
const orders = `
fsm:
  name: order
  initialState: sort
  context:
    number:   { type: int, input: true, index: true }
    customer: { type: string, input: true, index: true }
    region:   { type: string, input: true, index: true }
    fine:     { type: bool }
  states:
    sort:
      transitions:
        - { toState: ship, guards: ["context.number < 0"] }
        - { toState: lost, guards: ["context.number % 100 < 3"] }
        - { toState: ask, guards: ["context.number % 100 < 8"] }
        - { toState: gift, guards: ["context.number % 100 < 10"] }
        - { toState: think, guards: ["context.number % 100 < 20"] }
        - { toState: done }
    ship: { call: nobody, transitions: [{ toState: done }] }
    ask: { requires: [{ name: fine, from: user }], transitions: [{ toState: done }] }
    gift: { call: wrap, transitions: [{ toState: done }] }
    think: { call: model, transitions: [{ toState: done }] }
    lost: { terminal: true, fail: "order {{ context.number }} is out of stock" }
    done: { terminal: true }
---
fsm: { name: wrap, initialState: done, states: { done: { terminal: true } } }
`

// filled returns a mesh with four weeks of orders, and a thousandth as many, or a page of them, whose agent has no worker.
func filled(b *testing.B, runs, events int) *rig {
	var config mesh.Config
	if *keptStores != "" {
		config.Dir = filepath.Join(*keptStores, fmt.Sprint(runs))
	}
	r, began := newRigOn(b, config), time.Now()
	r.Apply(orders)
	r.Handle("model", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		return stageworker.Result{Output: "fine"}, call.Spend(schemas.Usage{Requests: 1, InputTokens: 900, OutputTokens: 80, Cost: 0.003})
	})
	for !r.indexIsReady() {
		time.Sleep(time.Second)
	}
	if !r.has("long") {
		for range refusalsPerPage {
			r.refuse("stagebell.input.nobody", "text")
		}
		must(r.Client().Start(b.Context(), client.Start{Machine: "count", ID: "long", Context: map[string]any{"left": events*4/7 + 2}}))
	}
	const steps, step = 100, 403 * time.Minute
	for i := range steps {
		if from, to := runs*i/steps, runs*(i+1)/steps; !r.has(fmt.Sprint("r", to-1)) {
			r.order(from, to)
			r.Advance(step)
		}
	}
	r.order(-max(runs/1000, runsPerPage), 0)
	r.parked("long")
	fmt.Printf("%d runs are ready after %s\n", tallyOf(must(collect(r.Client().Census(b.Context(), client.Filter{})))).All, time.Since(began).Round(time.Second))
	return r
}

func (r *rig) indexIsReady() bool {
	_, err := collect(r.Client().Census(r.t.Context(), client.Filter{}))
	if err != nil && schemas.CodeOf(err) != schemas.CodeUnavailable {
		r.t.Fatal(err)
	}
	return err == nil
}

func (r *rig) has(run string) bool {
	_, err := r.Client().Peek(r.t.Context(), run)
	if err != nil && schemas.CodeOf(err) != schemas.CodeNotFound {
		r.t.Fatal(err)
	}
	return err == nil
}

func (r *rig) order(from, to int) {
	var starts errgroup.Group
	starts.SetLimit(500)
	for i := from; i < to; i++ {
		starts.Go(func() error {
			_, err := r.Client().Start(r.t.Context(), client.Start{
				Machine: "order", ID: fmt.Sprint("r", i), Thread: fmt.Sprint("t", i/10),
				Input:   fmt.Sprintf("Please send %d of the copper Kettle, article %d, to the warehouse by Friday.", i%9+1, i*7919%100003),
				Context: map[string]any{"number": i, "customer": fmt.Sprint("c", i%7), "region": []string{"north", "south", "east"}[(i%3+3)%3]},
			})
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		r.t.Fatal(err)
	}
}
