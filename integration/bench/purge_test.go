//go:build linux

package bench

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/stageworker"
)

// recall tells how many entries its thread has, up to one, and adds another.
func recall(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
	entries, err := call.Recall("noter", 1)
	if err == nil {
		err = call.Remember("noter", noise(), noise())
	}
	return stageworker.Result{Output: strconv.Itoa(len(entries))}, err
}

// BenchmarkPurge erases one run among n others, then those, then a tree of n runs, and then a thread of n/10 turns.
func BenchmarkPurge(b *testing.B) {
	sizes(b, 1000, func(s *stage, n int) {
		purge := func(what string, left int, args ...string) {
			s.timed(what, func() error { return s.cli(append([]string{"purge", "--wait"}, args...)...) })
			if got := yields(s, s.List(s.ctx, client.Filter{}))(); got != left {
				s.b.Fatalf("%s: %d runs are left, want %d", what, got, left)
			}
		}
		s.check(s.run(client.Start{Machine: "one", ID: "first", Input: payload}, payload))
		s.rate(n, inFlight, s.pipeline)
		s.age()
		purge("one", n, "first")
		purge("many", 0, "--machine", "pipeline", "--yes")
		s.each("tree", "one", n)
		purge("tree", 0, "tree")

		s.apply("agents: [{ id: noter, type: external }]")
		s.worker.Handle("noter", recall)
		turn := func(i int) error { return s.run(client.Start{Machine: "noter", Thread: "t"}, fmt.Sprint(min(i, 1))) }
		s.rate(n/10, 1, turn)
		purge("thread", 0, "--thread", "t", "--yes")
		s.check(turn(0))
	})
}
