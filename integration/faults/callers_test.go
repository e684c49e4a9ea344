//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// kind is a kind of run: how a caller drives it, and what must come of it.
type kind struct {
	machine string
	// padding follows the run's id in its input.
	padding string
	// drive returns nil once all that the run needs has been acknowledged. Nil is a plain start.
	drive func(ctx context.Context, s *site, id string) error
	// output has $ for the input, and no tags. A run with none must fail.
	output string
	path   string
	// calls are made, and writes are taken, in the run and its children together.
	calls, writes int
}

var (
	pipeline = &kind{machine: "pipeline", output: "$ one two three", path: "one two three done", calls: 3, writes: 3}
	bulky    = &kind{machine: "child", padding: strings.Repeat(" by reference", 800), output: "$ below", path: "below done", calls: 1, writes: 1}
	fanout   = &kind{machine: "fanout", output: "$/a each\n\n$/b each\n\n$/c each", path: "each done", calls: 3, writes: 3}
	family   = &kind{machine: "family", output: "$ below\n\n$ both", path: "both done", calls: 2, writes: 3}
	nap      = &kind{machine: "nap", output: "$ before awake", path: "before asleep awake done", calls: 2, writes: 2}
	ballot   = &kind{machine: "ballot", drive: vote, output: `$ ["aye"] carried count`, path: "open count done", calls: 1, writes: 3}
	mail     = &kind{machine: "mail", drive: post, output: "$ hello read", path: "open read done", calls: 1, writes: 2}
	saga     = &kind{machine: "saga", path: "first second doomed", calls: 5, writes: 4}

	mix = []*kind{pipeline, fanout, family, nap, ballot, mail, saga, pipeline, family, nap, ballot, mail, bulky}
)

// vote answers by request. A list would take a second copy of its answer.
func vote(ctx context.Context, s *site, id string) error {
	_, err := s.client.Start(ctx, client.Start{Machine: "ballot", ID: id, Input: id})
	for _, answer := range []map[string]string{{"votes": "aye"}, {"verdict": "carried"}} {
		if err == nil {
			err = s.client.Answer(ctx, client.Answer{Run: id, Text: answer})
		}
	}
	return err
}

// post goes through the inbox, where it is the server that acknowledges.
func post(ctx context.Context, s *site, id string) error {
	for _, msg := range [][2]string{{ns.Input("mail", id), id}, {ns.Answer(id, "letter"), "hello"}} {
		for {
			try, cancel := context.WithTimeout(ctx, 2*time.Second)
			_, err := s.js.Publish(try, msg[0], []byte(msg[1]))
			cancel()
			if err == nil {
				break
			}
			time.Sleep(100 * time.Millisecond)
			if ctx.Err() != nil {
				return errors.Join(ctx.Err(), err)
			}
		}
	}
	return nil
}

// callers is the ledger of what the mesh has acknowledged to them.
type callers struct {
	running sync.WaitGroup
	begun   atomic.Int64
	mu      sync.Mutex
	acked   map[string]*kind // by run
}

func (c *callers) acknowledge(id string, k *kind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.acked == nil {
		c.acked = map[string]*kind{}
	}
	c.acked[id] = k
}

func (c *callers) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.acked)
}

func (s *site) nextRun(kinds []*kind) (string, *kind) {
	n := int(s.callers.begun.Add(1))
	k := kinds[n%len(kinds)]
	return fmt.Sprint(k.machine, "-", n), k
}

// call drives one run. A caller outlasts every fault, so any error fails the test.
func (s *site) call(id string, k *kind) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*rig.Patience)
	defer cancel()
	var err error
	if k.drive != nil {
		err = k.drive(ctx, s, id)
	} else {
		_, err = s.client.Start(ctx, client.Start{Machine: k.machine, ID: id, Input: id + k.padding})
	}
	if err == nil {
		s.callers.acknowledge(id, k)
	} else if s.t.Context().Err() == nil {
		s.t.Errorf("the caller of %s: %v", id, err)
	}
}

// load has n runs started in the background, and returns when the given number of them are acknowledged.
func (s *site) load(n, acknowledged int, kinds ...*kind) {
	const atOnce = 32
	var left, done atomic.Int64
	left.Store(int64(n))
	reached := make(chan struct{})
	for range atOnce {
		s.callers.running.Go(func() {
			for left.Add(-1) >= 0 {
				s.call(s.nextRun(kinds))
				if done.Add(1) == int64(acknowledged) {
					close(reached)
				}
			}
		})
	}
	<-reached
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// settle waits for the callers, and then until no run is open.
func (s *site) settle() {
	s.callers.running.Wait()
	s.drain(0)
}

// drain waits until the inbox is empty and at most some runs are open. It fails once nothing moves.
func (s *site) drain(most int) {
	var last []schemas.Summary
	for moved := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		inbox, err := s.js.Stream(s.t.Context(), topology.InboxStream(ns))
		taken := most > 0 || err == nil && inbox.CachedInfo().State.Msgs == 0
		open := s.open(most + 1000)
		if taken && len(open) <= most {
			return
		}
		if len(open) != len(last) {
			moved, last = time.Now(), open
		}
		if time.Since(moved) > rig.Patience {
			for _, run := range open[:min(len(open), 5)] {
				s.t.Log(schemas.JSON(must(s.client.Show(s.t.Context(), run.ID))(s.t)))
			}
			s.t.Fatalf("%d runs are stuck (the inbox is empty: %v)", len(open), taken)
		}
	}
}
