package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

const bulkHelp = `

It takes the runs that are named, or those that pass the filters, oldest first. With filters it prints
their count, and needs --yes or a confirmation at a terminal. It goes on past a refusal, and then exits with 1.`

// bulkFlags picks the runs that a command acts on.
type bulkFlags struct {
	filterFlags
	yes bool
}

// addBulk makes a command take runs by their ids or by filters. Unless they are optional, it needs one or the other.
func (a *app) addBulk(cmd *cobra.Command, f *bulkFlags, optional bool) {
	a.addFilters(cmd, &f.filterFlags)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "act on the runs that pass the filters without asking")
	cmd.ValidArgsFunction = a.complete(runIDs)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch filters := f.given(); {
		case len(args) > 0 && filters != nil:
			return usage("give runs or --%s, not both", filters[0])
		case len(args) == 0 && filters == nil && !optional:
			return fmt.Errorf("RUN is missing: stagebell %s RUN..., or give a filter such as --machine", cmd.Name())
		}
		return f.read()
	}
}

// runs checks that each argument is a run's id.
func runs(_ *cobra.Command, args []string) error {
	for _, id := range args {
		if err := naming.Check("run id", id); err != nil {
			return err
		}
	}
	return nil
}

// selection is the runs that a command is to act on.
type selection struct {
	runs  iter.Seq2[schemas.Summary, error]
	count int
	// named means that the user gave each id. The summaries then have nothing else.
	named bool
}

func namedRuns(ids []string) selection {
	seen := map[string]bool{}
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		twice := seen[id]
		seen[id] = true
		return twice
	})
	return selection{count: len(ids), named: true, runs: func(yield func(schemas.Summary, error) bool) {
		for _, id := range ids {
			if !yield(schemas.Summary{ID: id}, nil) {
				return
			}
		}
	}}
}

// matching leaves out the runs that start from now on. The others are listed as their turn comes, so one that no
// longer passes the filter by then is spared.
func matching(ctx context.Context, c *client.Client, filter client.Filter) (s selection, err error) {
	s.runs = func(func(schemas.Summary, error) bool) {}
	filter.Brief = true
	newest := filter
	newest.Limit = 1
	for run, err := range c.List(ctx, newest) {
		if err != nil {
			return s, badFilter(err)
		}
		filter.Until, filter.Oldest = run.Started.Add(time.Microsecond).Std(), true
		s.runs = c.List(ctx, filter)
	}
	if filter.Oldest {
		s.count, err = countRuns(ctx, c, filter)
	}
	return s, err
}

// roots puts each run's root in its place, once.
func (s selection) roots() selection {
	runs := s.runs
	s.runs = func(yield func(schemas.Summary, error) bool) {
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

// question is how a command asks before it acts on the runs that pass a filter.
type question struct {
	verb, noun string
	// also is what else the command does, even if no run matches.
	also string
}

// pick returns the runs that are named, or else those that match, once the user has agreed to that many.
func (a *app) pick(ctx context.Context, c *client.Client, f *bulkFlags, ids []string, q question) (selection, error) {
	if len(ids) > 0 {
		return namedRuns(ids), nil
	}
	if err := f.checkState(ctx, c); err != nil {
		return selection{}, err
	}
	s, err := matching(ctx, c, f.filter)
	if err != nil {
		return s, err
	}
	fmt.Fprintln(a.stderr, count(s.count, q.noun), either(s.count == 1, "matches.", "match."))
	if f.yes || s.count == 0 && q.also == "" {
		return s, nil
	}
	deed := q.verb + " " + count(s.count, "run") + q.also
	if !terminal.Is(os.Stdin) || !terminal.Is(os.Stderr) {
		return s, usage("nothing was done: add --yes to %s", deed)
	}
	fmt.Fprintf(a.stderr, "%s%s? [y/N] ", strings.ToUpper(deed[:1]), deed[1:])
	line, err := bufio.NewReader(os.Stdin).ReadString('\n')
	if err != nil {
		fmt.Fprintln(a.stderr)
	}
	if answer := strings.ToLower(strings.TrimSpace(line)); answer != "y" && answer != "yes" {
		return s, errors.New("nothing was done")
	}
	return s, nil
}

// job is a command's work on one run.
type job struct {
	schemas.Summary
	// result is what the act has for the report.
	result any
	// after has the jobs of its ancestors that were under way, each closed when it is done.
	after []chan struct{}
	done  chan struct{}
}

// jobs keeps those that are under way in open, by their runs' ids.
func (s selection) jobs(open map[string]*job) iter.Seq2[*job, error] {
	return func(yield func(*job, error) bool) {
		for run, err := range s.runs {
			j := &job{Summary: run, done: make(chan struct{})}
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
}

// bulk acts on a selection's runs, and shows its progress and each refusal. Took hears of the others, in order.
// A child waits for its ancestors: to cancel it first would fail its parent.
func (a *app) bulk(ctx context.Context, s selection, act func(context.Context, *job) error, took func(*job, *terminal.Bar)) (done, refused int, err error) {
	var passed atomic.Int64
	bar := terminal.NewBar(os.Stderr, func() terminal.Standing {
		n := int(passed.Load())
		return terminal.Standing{Done: n, Total: s.count, Text: fmt.Sprintf("%d of %s", n, count(s.count, "run"))}
	})
	defer bar.Close()
	stop, open := a.signals(ctx), map[string]*job{}
	err = client.Bulk(stop.Drain, s.jobs(open), func(_ context.Context, j *job) error {
		defer close(j.done)
		for _, ancestor := range j.after {
			<-ancestor
		}
		return act(stop.Abort, j)
	}, func(j *job, err error) {
		delete(open, j.ID)
		passed.Add(1)
		switch {
		case err == nil:
			done++
			took(j, bar)
		case schemas.CodeOf(err) == schemas.CodeUnavailable || stop.Abort.Err() != nil: // which is said once, at the end
		default:
			refused++
			bar.Say("stagebell: " + either(s.count == 1 && s.named || strings.Contains(err.Error(), "run "+j.ID+" "), "", j.ID+": ") + err.Error())
		}
	})
	return done, refused, interrupted(stop.Drain, cmp.Or(err, stop.Abort.Err()))
}

// change is [app.bulk] for a command that prints each result with --json, and else says what it has done.
// Took, if not nil, hears the id of each run that was changed.
func (a *app) change(ctx context.Context, s selection, did string, act func(context.Context, *job) error, took func(id string)) error {
	const fewLines = 20 // more would push the refusals off the screen
	quiet := s.count > fewLines && terminal.Is(os.Stderr)
	var unprinted error
	done, refused, err := a.bulk(ctx, s, act, func(j *job, bar *terminal.Bar) {
		if took != nil {
			took(j.ID)
		}
		if a.json && j.result != nil {
			_, err := fmt.Fprintln(bar.Above(a.stdout), schemas.JSON(j.result))
			unprinted = cmp.Or(unprinted, err)
		} else if !a.json && !quiet {
			bar.Say(did + " run " + j.ID)
		}
	})
	rest := s.count - done - refused
	if s.count > 1 {
		fmt.Fprintln(a.stderr, did+" "+count(done, "run")+either(refused > 0, fmt.Sprintf(", %d refused", refused), "")+
			either(rest > 0, fmt.Sprintf(", %d %s", rest, either(err == nil, "gone with their parents or no longer matching", "left")), ""))
	}
	if err = cmp.Or(err, unprinted); err == nil && refused > 0 {
		return exit{status: exitFailed}
	}
	return err
}

// shown makes the run that has been changed its job's result, if that is to be printed.
func (a *app) shown(ctx context.Context, c *client.Client, j *job) error {
	if !a.json {
		return nil
	}
	run, err := c.Show(ctx, j.ID)
	if err != nil {
		return fmt.Errorf("run %s has been changed, but cannot be shown: %w", j.ID, err)
	}
	j.result = run
	return nil
}

// finished reports whether [app.change] came to the last of its runs, though it may have been refused some.
func finished(outcome error) bool {
	e, is := errors.AsType[exit](outcome)
	return outcome == nil || is && e.err == nil
}
