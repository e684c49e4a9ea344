package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// The "parked" workload, for Restate and Stagebell. run.sh calls park, kills the server,
// starts it again on the same data and calls wake.

// parking drives a workflow that does one stage and then waits for a person.
type parking struct {
	start  func(id, in string) error
	finish func(id, answer string) (output string, err error)
}

// Each calls waiting when a run reaches the wait, perhaps more than once.
var parkings = map[string]func(ctx context.Context, c config, waiting func(id string)) (parking, error){
	"restate":   parkingRestate,
	"stagebell": parkingStagebell,
}

func park(ctx context.Context, c config, runs, inFlight, server int) error {
	var reached sync.Map // run id -> func, which may be called again on a replay
	workflow, err := parkings[c.peer](ctx, c, func(id string) {
		if done, ok := reached.LoadAndDelete(id); ok {
			done.(context.CancelFunc)()
		}
	})
	if err != nil {
		return err
	}
	start := time.Now()
	var g errgroup.Group
	g.SetLimit(inFlight)
	for i := range runs {
		g.Go(func() error {
			wait, done := context.WithCancel(ctx)
			defer done()
			reached.Store(runID(int64(i)), done)
			in, _ := newInput(usualSize)
			if err := workflow.start(runID(int64(i)), in); err != nil {
				return err
			}
			<-wait.Done()
			return ctx.Err()
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	took := time.Since(start)
	time.Sleep(3 * time.Second) // let the last runs suspend
	fmt.Printf(`{"parked":%d,"parked_per_s":%.0f,"server_rss_mb":%.0f}`+"\n",
		runs, float64(runs)/took.Seconds(), treeMB([]int{server}))
	return nil
}

// wake answers 20 of the runs, so that every partition must be back.
func wake(ctx context.Context, c config, runs, server int, launched time.Time) error {
	workflow, err := parkings[c.peer](ctx, c, func(string) {})
	if err != nil {
		return err
	}
	var g errgroup.Group
	for _, i := range rand.Perm(runs)[:min(20, runs)] {
		id := runID(int64(i))
		g.Go(func() error {
			out, err := workflow.finish(id, "yes")
			if err == nil && len(out) != 256+len("yes") {
				err = errors.New(id + ": wrong result")
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	fmt.Printf(`{"restart_ms":%.0f,"server_rss_mb":%.0f}`+"\n", ms(time.Since(launched)), treeMB([]int{server}))
	return nil
}
