// Package bulk picks many runs and acts on them, for the command and the web page.
package bulk

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// Selection is the runs to act on.
type Selection struct {
	Runs  iter.Seq2[schemas.Summary, error]
	Count int
	// Named means that the user gave each id. The summaries then have nothing else.
	Named bool
	// Filter, if any runs match, lists them oldest first, now or at any later time.
	Filter client.Filter
}

// Named selects each of some runs once.
func Named(ids []string) Selection {
	seen := map[string]bool{}
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		twice := seen[id]
		seen[id] = true
		return twice
	})
	return Selection{Count: len(ids), Named: true, Runs: func(yield func(schemas.Summary, error) bool) {
		for _, id := range ids {
			if !yield(schemas.Summary{ID: id}, nil) {
				return
			}
		}
	}}
}

// Retriable narrows a filter to the runs that a retry takes: failed roots.
func Retriable(f client.Filter) (client.Filter, error) {
	if f.Status != "" && f.Status != schemas.StatusFailed {
		return f, &schemas.APIError{Code: schemas.CodeInvalid, Message: fmt.Sprintf("status is %s, and only a failed run can be retried", f.Status)}
	}
	f.Status, f.Roots = schemas.StatusFailed, true
	return f, nil
}

// Matching selects the runs that pass a filter now, and no run that comes to pass it later. They are listed as their
// turn comes, so one that no longer passes by then is spared.
func Matching(ctx context.Context, c *client.Client, f client.Filter) (s Selection, _ error) {
	f.Brief, f.Oldest = true, false
	first, err := newest(ctx, c, f)
	if err != nil || first.ID == "" {
		return Selection{Runs: Named(nil).Runs}, err
	}
	s.Filter = f
	s.Filter.Until, s.Filter.AsOf, s.Filter.Oldest = first.Started.Add(time.Microsecond).Std(), first.AsOf, true
	s.Runs = c.List(ctx, s.Filter)
	// To count up to a time may mean reading runs, so that is done only if others have started meanwhile.
	if s.Count, err = count(ctx, c, f); err != nil {
		return s, err
	}
	last, err := newest(ctx, c, f)
	if err == nil && last.ID != first.ID {
		s.Count, err = count(ctx, c, s.Filter)
	}
	return s, err
}

func newest(ctx context.Context, c *client.Client, f client.Filter) (schemas.Summary, error) {
	f.Limit, f.Details = 1, true
	for run, err := range c.List(ctx, f) {
		return run, err
	}
	return schemas.Summary{}, nil
}

func count(ctx context.Context, c *client.Client, f client.Filter) (n int, _ error) {
	for count, err := range c.Census(ctx, f) {
		if err != nil {
			return 0, err
		}
		n += count.Runs
	}
	return n, nil
}

// Roots puts each run's root in its place, once.
func (s Selection) Roots() Selection {
	runs := s.Runs
	s.Runs = func(yield func(schemas.Summary, error) bool) {
		seen := map[string]bool{}
		for run, err := range runs {
			if run.Root != "" {
				run = schemas.Summary{ID: run.Root}
			}
			if err == nil && seen[run.ID] {
				continue
			}
			if seen[run.ID] = true; !yield(run, err) {
				return
			}
		}
	}
	return s
}

// Job is the work on one run.
type Job struct {
	schemas.Summary
	// Result is what the act has for the report.
	Result any
	// after has the jobs of its ancestors that were under way, each closed when it is done.
	after []chan struct{}
	done  chan struct{}
}

// Each is [client.Bulk], but a child waits for its ancestors: to cancel it first would fail its parent. When ctx
// ends, no more acts begin.
func (s Selection) Each(ctx context.Context, act func(*Job) error, report func(*Job, error)) error {
	open := map[string]*Job{} // those under way, by their runs' ids
	jobs := func(yield func(*Job, error) bool) {
		for run, err := range s.Runs {
			j := &Job{Summary: run, done: make(chan struct{})}
			for _, other := range open {
				if run.Root != "" && cmp.Or(other.Root, other.ID) == run.Root && other.Parent != run.Parent { // it may be an ancestor
					j.after = append(j.after, other.done)
				}
			}
			open[run.ID] = j
			if !yield(j, err) {
				return
			}
		}
	}
	return client.Bulk(ctx, jobs, func(_ context.Context, j *Job) error {
		defer close(j.done)
		for _, ancestor := range j.after {
			<-ancestor
		}
		return act(j)
	}, func(j *Job, err error) {
		delete(open, j.ID)
		report(j, err)
	})
}
