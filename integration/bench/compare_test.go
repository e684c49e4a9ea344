//go:build linux

package bench

import (
	"fmt"
	"os"
	"time"
)

// against times a job on a full mesh and on a small one, turn about.
func (s *stage) against(small *stage, samples int, what string, job func(s *stage, i int) error) {
	var onFull, onSmall []float64
	for i := range samples {
		onFull = append(onFull, s.millis(func() error { return job(s, i) }))
		onSmall = append(onSmall, small.millis(func() error { return job(small, i) }))
	}
	s.b.ReportMetric(median(onFull), what+"-ms")
	s.b.ReportMetric(median(onFull)/median(onSmall), what+"-full/small")
}

// settling is how long a mesh takes to archive and trim what it was given, and then to return the memory of that.
const settling = 25 * time.Second

// cost is what a mesh's server has needed, in each of its turns under load.
type cost struct{ rate, cpuMillis, peakMB []float64 }

func (c *cost) turn(s *stage) {
	const runs = 30_000
	s.check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.Servers[0].PID()), []byte("5"), 0)) // which resets the peak
	before := s.cpuSeconds()
	c.rate = append(c.rate, s.rate(runs, inFlight, s.pipeline))
	time.Sleep(3 * time.Second) // for the work that it has put off
	c.cpuMillis, c.peakMB = append(c.cpuMillis, 1000*(s.cpuSeconds()-before)/runs), append(c.peakMB, s.memoryMB("VmHWM"))
}

// againstFresh loads a mesh and fresh ones, turn about.
func (s *stage) againstFresh() {
	var full, fresh cost
	for range 3 {
		f := newStage(s.b)
		f.rateFor(time.Second, f.pipeline)
		fresh.turn(f)
		f.Servers[0].Kill()
		full.turn(s)
	}
	s.b.Logf("full: %.2f\nfresh: %.2f", full, fresh)
	s.b.ReportMetric(median(full.rate), "runs/s")
	s.b.ReportMetric(median(full.rate)/median(fresh.rate), "rate-full/fresh")
	s.b.ReportMetric(median(full.cpuMillis)/median(fresh.cpuMillis), "cpu-full/fresh")
	s.b.ReportMetric(median(full.peakMB)-median(fresh.peakMB), "MB-over-fresh")
}
