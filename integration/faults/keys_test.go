//go:build unix

package faults

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const keyed = `
fsm:
  name: keyed
  initialState: first
  policy: { concurrency: { key: "{{ input }}", max: 1 } }
  states:
    first: { call: turn, transitions: [{ toState: second }] }
    second: { call: turn, transitions: [{ toState: done }] }
    done: { terminal: true }
`

// Each key's runs are started one after the other, by the API and by subject in turn. Their histories must not overlap.
func TestKeysHoldThroughKills(t *testing.T) {
	t.Parallel()
	for _, c := range keepers {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			const keys, each = 4, 12 // between two kills
			s := c.build(t, brisk)
			s.Stagebell("apply", rig.Write(t, t.TempDir(), "keyed.yaml", keyed)).Output(t)
			w := stageworker.New(s.Conn(), stageworker.Config{})
			w.Handle("turn", stageworker.Text(func(_ context.Context, key string) (string, error) {
				time.Sleep(5 * time.Millisecond)
				return key, nil
			}))
			go func() { _ = w.Run(t.Context()) }()
			defer w.Abort()

			started := 0
			for _, find := range slices.Concat(c.victims, c.victims[:1]) {
				victim, halfway := find(s), make(chan struct{}, keys)
				var starting sync.WaitGroup
				for key := range keys {
					starting.Go(func() {
						for i := started; i < started+each; i++ {
							s.startKeyed(fmt.Sprint("k", key), i)
							if i == started+each/2 {
								halfway <- struct{}{}
							}
						}
					})
				}
				<-halfway
				victim.Kill()
				s.revive(victim)
				starting.Wait()
				started += each
			}
			for key := range keys {
				s.checkInTurn(fmt.Sprint("k", key), started)
			}
		})
	}
}

func (s *site) startKeyed(key string, i int) {
	id := key + "-" + strconv.Itoa(i)
	for s.t.Context().Err() == nil {
		var err error
		if i%3 == 0 {
			_, err = s.client.Start(s.t.Context(), client.Start{Machine: "keyed", ID: id, Input: key})
		} else {
			ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Second)
			_, err = s.js.Publish(ctx, ns.Input("keyed", id), []byte(key), jetstream.WithRetryAttempts(8))
			cancel()
		}
		if err == nil {
			return
		}
	}
}

func (s *site) checkInTurn(key string, runs int) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*rig.Patience)
	defer cancel()
	var freed schemas.Time
	for i := range runs {
		id := key + "-" + strconv.Itoa(i)
		if run := must(s.client.Wait(ctx, id))(s.t); run.Status != schemas.StatusCompleted || strings.Join(run.Path, " ") != "first second done" {
			s.t.Fatalf("run %s is %s", id, schemas.JSON(run))
		}
		var end schemas.Time
		for e, err := range s.client.History(ctx, id) {
			check(s.t, err)
			if end = e.Time; e.Type != schemas.EventStarted && e.Time < freed {
				s.t.Fatalf("run %s has the event %s %s before the run ahead of it has ended", id, e.Type, freed.Sub(e.Time))
			}
		}
		freed = end
	}
}
