package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/bulk"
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

// question is how a command asks before it acts on the runs that pass a filter.
type question struct {
	verb, noun string
	// also is what else the command does, even if no run matches.
	also string
}

// pick returns the runs that are named, or else those that match, once the user has agreed to that many.
func (a *app) pick(ctx context.Context, c *client.Client, f *bulkFlags, ids []string, q question) (bulk.Selection, error) {
	if len(ids) > 0 {
		return bulk.Named(ids), nil
	}
	if err := f.checkState(ctx, c); err != nil {
		return bulk.Selection{}, err
	}
	s, err := bulk.Matching(ctx, c, f.filter)
	if err != nil {
		return s, badFilter(err)
	}
	fmt.Fprintln(a.stderr, count(s.Count, q.noun), either(s.Count == 1, "matches.", "match."))
	if f.yes || s.Count == 0 && q.also == "" {
		return s, nil
	}
	deed := q.verb + " " + count(s.Count, "run") + q.also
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

// bulk acts on a selection's runs, and shows its progress and each refusal. Took hears of the others, in order.
func (a *app) bulk(ctx context.Context, s bulk.Selection, act func(context.Context, *bulk.Job) error, took func(*bulk.Job, *terminal.Bar)) (done, refused int, err error) {
	var passed atomic.Int64
	bar := terminal.NewBar(os.Stderr, func() terminal.Standing {
		n := int(passed.Load())
		return terminal.Standing{Done: n, Total: s.Count, Text: fmt.Sprintf("%d of %s", n, count(s.Count, "run"))}
	})
	defer bar.Close()
	stop := a.signals(ctx)
	err = s.Each(stop.Drain, func(j *bulk.Job) error { return act(stop.Abort, j) }, func(j *bulk.Job, err error) {
		passed.Add(1)
		switch {
		case err == nil:
			done++
			took(j, bar)
		case schemas.CodeOf(err) == schemas.CodeUnavailable || stop.Abort.Err() != nil: // which is said once, at the end
		default:
			refused++
			bar.Say("stagebell: " + either(s.Count == 1 && s.Named || strings.Contains(err.Error(), "run "+j.ID+" "), "", j.ID+": ") + err.Error())
		}
	})
	return done, refused, interrupted(stop.Drain, cmp.Or(err, stop.Abort.Err()))
}

// change is [app.bulk] for a command that prints each result with --json, and else says what it has done.
// Took, if not nil, hears the id of each run that was changed.
func (a *app) change(ctx context.Context, s bulk.Selection, did string, act func(context.Context, *bulk.Job) error, took func(id string)) error {
	const fewLines = 20 // more would push the refusals off the screen
	quiet := s.Count > fewLines && terminal.Is(os.Stderr)
	var unprinted error
	done, refused, err := a.bulk(ctx, s, act, func(j *bulk.Job, bar *terminal.Bar) {
		if took != nil {
			took(j.ID)
		}
		if a.json && j.Result != nil {
			_, err := fmt.Fprintln(bar.Above(a.stdout), schemas.JSON(j.Result))
			unprinted = cmp.Or(unprinted, err)
		} else if !a.json && !quiet {
			bar.Say(did + " run " + j.ID)
		}
	})
	rest := s.Count - done - refused
	if s.Count > 1 {
		fmt.Fprintln(a.stderr, did+" "+count(done, "run")+either(refused > 0, fmt.Sprintf(", %d refused", refused), "")+
			either(rest > 0, fmt.Sprintf(", %d %s", rest, either(err == nil, "gone with their parents or no longer matching", "left")), ""))
	}
	if err = cmp.Or(err, unprinted); err == nil && refused > 0 {
		return exit{status: exitFailed}
	}
	return err
}

// loadResult makes the changed run the result of its job, if --json is to print that.
func (a *app) loadResult(ctx context.Context, c *client.Client, j *bulk.Job) error {
	if !a.json {
		return nil
	}
	run, err := c.Show(ctx, j.ID)
	if err != nil {
		return fmt.Errorf("run %s has been changed, but cannot be shown: %w", j.ID, err)
	}
	j.Result = run
	return nil
}

// finished reports whether [app.change] came to the last of its runs, though it may have been refused some.
func finished(outcome error) bool {
	e, is := errors.AsType[exit](outcome)
	return outcome == nil || is && e.err == nil
}
