//go:build unix

package rig

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
)

// SharedMachine has each run call the agent "shared" with its input, which is also its share.
const SharedMachine = `
fsm:
  name: customers
  initialState: work
  policy: { share: "{{ input }}" }
  states:
    work: { call: shared, transitions: [{ toState: done }] }
    done: { terminal: true }
`

// CheckShares gives one share a backlog, and nine others smaller ones of unequal sizes. It fails unless each gets its
// tenth of the calls, within 10%, and unless a call of one more share waits behind at most twice the worker's slots.
// Began returns the inputs of the calls that the worker has begun, in order. It returns what it has seen.
func CheckShares(ctx context.Context, t testing.TB, c *client.Client, backlog, slots int, began func() []string) (behind int, worst float64) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	least := max(backlog/1000, 40)
	check(c.Pause(ctx, "shared"))
	var starting errgroup.Group
	starting.SetLimit(256)
	others := 0
	for share := range 10 {
		n := least + share*least/4
		if share == 0 {
			n = backlog
		} else {
			others += n
		}
		for range n {
			starting.Go(func() error {
				_, err := c.Start(ctx, client.Start{Machine: "customers", Input: fmt.Sprint("share ", share)})
				return err
			})
		}
	}
	check(starting.Wait())
	check(c.Resume(ctx, "shared"))

	Await(t, "the smaller shares to be served", func() bool {
		return len(slices.DeleteFunc(began(), func(input string) bool { return input == "share 0" })) == others
	})
	counts := map[string]float64{}
	for _, input := range began()[:10*least] {
		counts[input]++
	}
	for share := range 10 {
		off := counts[fmt.Sprint("share ", share)]/float64(least) - 1
		worst = max(worst, off, -off)
	}
	if worst > 0.1 {
		t.Errorf("of the first %d calls, the shares got %v", 10*least, counts)
	}

	for i := range 5 {
		lone := fmt.Sprint("lone ", i)
		_, err := c.Start(ctx, client.Start{Machine: "customers", Input: lone})
		check(err)
		before := len(began())
		Await(t, "the lone call to begin", func() bool { return slices.Contains(began(), lone) })
		behind = max(behind, slices.Index(began(), lone)-before)
	}
	if served := len(began()); served > backlog {
		t.Fatalf("the backlog was gone too soon to tell, after %d calls", served)
	}
	if behind > 2*slots {
		t.Errorf("a lone call waited behind %d others, with %d slots", behind, slots)
	}
	return behind, worst
}
