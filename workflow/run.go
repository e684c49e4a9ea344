package workflow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Result is how a run on an embedded mesh went.
type Result struct {
	Output  string
	Run     *schemas.Run
	History []schemas.Event
}

// ErrWaiting reports a run that [Workflow.Run] cannot take further.
var ErrWaiting = errors.New("the run waits")

// Run carries out one run on a mesh of its own, which is gone afterwards and has no schedule or trigger. Values of input
// variables are set at the start. Each of the others answers the first Ask or Await for its variable, in a child too.
//
// If the run fails, the error is its [*schemas.Error]. If it waits for something else, with no timer due
// within a minute, the error is [ErrWaiting]. Both come with a Result.
func (w *Workflow) Run(ctx context.Context, input string, values ...Value) (result *Result, err error) {
	b := w.buildWith(func(fsm *spec.FSM) { fsm.Schedule, fsm.Triggers = nil, nil })
	if err := errors.Join(w.Check().Err(), b.unserved(), w.unusable(values)); err != nil {
		return nil, err
	}
	m, err := mesh.Start(ctx, mesh.Config{})
	if err != nil {
		return nil, err
	}
	defer m.Close()
	worker := stageworker.New(m.Conn(), stageworker.Config{})
	if _, err := b.apply(ctx, m.Client(), worker, false); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return worker.Run(context.WithoutCancel(ctx)) })
	group.Go(func() (err error) {
		defer worker.Abort()
		result, err = w.drive(ctx, m.Client(), input, slices.Clone(values))
		return err
	})
	err = group.Wait()
	return result, err
}

// unserved names the agents that only a shared mesh could have.
func (b *build) unserved() error {
	var missing []string
	for _, callee := range b.set.Callees {
		if callee.Machine == nil {
			continue
		}
		for _, name := range callee.Machine.Callees() {
			if b.handlers[name] == nil && b.set.Callee(name) == nil && !slices.Contains(missing, name) {
				missing = append(missing, name)
			}
		}
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("nothing serves %s: give the workflow a handler with Agent", strings.Join(missing, ", "))
}

// unusable names the values that no run could take.
func (w *Workflow) unusable(values []Value) (err error) {
	family := w.family()
	for _, v := range values {
		asked := slices.Contains(family, v.v.owner) && slices.ContainsFunc(v.v.owner.states, func(s *State) bool { return s.takes(v.v) })
		if !asked && !v.starts(w) {
			err = errors.Join(err, fmt.Errorf("the value of %s has no use: it is no Input of %s, and no state has an Ask or Await for it", v.v.name, w.name))
		}
	}
	return err
}

func (v Value) starts(w *Workflow) bool { return v.v.owner == w && v.v.spec.Input }

func (v Value) answers(wait schemas.Waiting) bool {
	return wait.From != schemas.FromAgent && wait.Field == v.v.name && v.v.owner.named[wait.State].takes(v.v)
}

func (w *Workflow) drive(ctx context.Context, c *client.Client, input string, values []Value) (*Result, error) {
	start := client.Start{Machine: w.name, Input: input}
	values = slices.DeleteFunc(values, func(v Value) bool {
		if v.starts(w) {
			v.give(&start.Context, &start.Files)
		}
		return v.starts(w)
	})
	id, err := c.Start(ctx, start)
	if err != nil {
		return nil, err
	}
	answerable := func(wait schemas.Waiting) bool {
		return slices.ContainsFunc(values, func(v Value) bool { return v.answers(wait) })
	}
	for {
		run, err := c.Until(ctx, id, func(run *schemas.Run) bool {
			return run.Rest == schemas.RestParked || run.Rest == schemas.RestAsleep || slices.ContainsFunc(run.Waiting, answerable)
		})
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(run.Waiting, answerable)
		if i < 0 {
			return resultOf(ctx, c, run)
		}
		j := slices.IndexFunc(values, func(v Value) bool { return v.answers(run.Waiting[i]) })
		answer := client.Answer{Run: run.Waiting[i].Run, Visit: run.Waiting[i].Visit}
		values[j].give(&answer.Context, &answer.Files)
		if err := c.Answer(ctx, answer); err != nil {
			return nil, err
		}
		values = slices.Delete(values, j, j+1)
	}
}

func (v Value) give(typed *map[string]any, files *map[string]io.Reader) {
	if data, isBlob := v.value.([]byte); isBlob {
		put(files, v.v.name, io.Reader(strings.NewReader(string(data))))
	} else {
		put(typed, v.v.name, v.value)
	}
}

func resultOf(ctx context.Context, c *client.Client, run *schemas.Run) (*Result, error) {
	result := &Result{Run: run}
	for event, err := range c.History(ctx, run.ID) {
		if err != nil {
			return nil, err
		}
		result.History = append(result.History, event)
	}
	switch {
	case run.Error != nil:
		return result, run.Error
	case len(run.Waiting) > 0:
		return result, fmt.Errorf("%w in state %s for %s", ErrWaiting, run.Waiting[0].State, run.Waiting[0].Field)
	case run.Status != schemas.StatusCompleted:
		return result, fmt.Errorf("%w in state %s until %s", ErrWaiting, run.State, run.Due.Std().Format(time.RFC3339))
	case run.Output != nil:
		result.Output = *run.Output
	}
	return result, nil
}
