//go:build linux

package bench

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/stageworker"
)

func BenchmarkShares(b *testing.B) {
	const slots = 8
	s := newStage(b)
	s.apply(rig.SharedMachine)
	var mu sync.Mutex
	var began []string
	w := stageworker.New(s.Conn(), stageworker.Config{Concurrency: slots})
	w.Handle("shared", stageworker.Text(func(_ context.Context, input string) (string, error) {
		mu.Lock()
		began = append(began, input)
		mu.Unlock()
		time.Sleep(10 * time.Millisecond)
		return "", nil
	}))
	go func() { _ = w.Run(s.ctx) }()
	defer w.Abort()
	<-w.Ready()
	behind, worst := rig.CheckShares(s.ctx, b, s.Client, 100_000, slots, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(began)
	})
	b.ReportMetric(float64(behind)/slots, "behind/slots")
	b.ReportMetric(100*worst, "worst-share-off-%")
	b.ReportMetric(s.memoryMB("VmHWM"), "peak-MB")
}

// BenchmarkDistinct gives each of 100,000 runs a key or a share of its own, in turns with runs that have neither.
func BenchmarkDistinct(b *testing.B) {
	const turns, runs = 10, 10_000
	s := newStage(b)
	for name, policy := range map[string]string{"plain": "", "keys": `concurrency: { key: "{{ input }}" }`, "shares": `share: "{{ input }}"`} {
		s.apply(fmt.Sprintf(fourStages, name, "policy: { "+policy+" }"))
	}
	ratios := map[string][]float64{}
	for range turns {
		rate := func(machine string) float64 {
			return s.rate(runs, inFlight, func(int) error {
				input := noise()
				return s.run(client.Start{Machine: machine, Input: input}, input)
			})
		}
		keys, plain, shares := rate("keys"), rate("plain"), rate("shares")
		ratios["keys"], ratios["shares"] = append(ratios["keys"], keys/plain), append(ratios["shares"], shares/plain)
	}
	for name, each := range ratios {
		b.ReportMetric(median(each), name+"/none")
	}
}

// BenchmarkQueued compares the memory that an idle mesh needs for runs that wait for one key, and for parked ones.
func BenchmarkQueued(b *testing.B) {
	idleMB := func(machine string) float64 {
		s := newStage(b)
		s.apply(`
fsm:
  name: single
  initialState: ask
  context: { reply: { type: string } }
  policy: { concurrency: { max: 1 } }
  states:
    ask: { requires: [{ name: reply, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.reply }}" }`)
		s.rate(*parked, inFlight, func(i int) error {
			_, err := s.Start(s.ctx, client.Start{Machine: machine, ID: "p" + strconv.Itoa(i), Input: noise()})
			return err
		})
		time.Sleep(settling)
		defer s.Servers[0].Kill()
		return s.memoryMB("VmRSS")
	}
	queued, parked := idleMB("single"), idleMB("gate")
	b.ReportMetric(queued, "queued-MB")
	b.ReportMetric(queued/parked, "queued/parked")
}
