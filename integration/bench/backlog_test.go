//go:build linux

package bench

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// drain starts n runs while a name is paused, and times them from its resume until all have completed.
func (s *stage) drain(what, machine, paused string, n int) {
	s.check(s.cli("pause", paused))
	s.rate(n, inFlight, func(i int) error {
		_, err := s.Start(s.ctx, client.Start{Machine: machine, ID: what + strconv.Itoa(i), Input: payload})
		return err
	})
	s.counted(what+"-show", 1, s.prints(`"delay":"pause"`, "show", what+strconv.Itoa(n-1), "--json"))
	s.timed(what, func() error {
		s.check(s.cli("resume", paused))
		s.rate(n, 16, func(i int) error {
			run, err := s.Wait(s.ctx, what+strconv.Itoa(i))
			if err == nil && (run.Output == nil || *run.Output != payload) {
				err = fmt.Errorf("a wrong result: %s", schemas.JSON(run))
			}
			return err
		})
		return nil
	})
}

// BenchmarkBacklog resumes an agent, and then a machine, for which n runs of one stage wait.
func BenchmarkBacklog(b *testing.B) {
	sizes(b, 2000, func(s *stage, n int) {
		s.drain("agent", "one", "echo", n)
		s.drain("machine", "one", "one", n)
	})
}

// BenchmarkLine has n runs take one key in turn.
func BenchmarkLine(b *testing.B) {
	sizes(b, 500, func(s *stage, n int) {
		s.apply(`
fsm:
  name: single
  initialState: work
  policy: { concurrency: { max: 1 } }
  states:
    work: { call: echo, transitions: [{ toState: done }] }
    done: { terminal: true }`)
		s.drain("line", "single", "single", n)
	})
}
