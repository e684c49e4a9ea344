package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/moment"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

var statuses = []string{
	string(schemas.StatusQueued), string(schemas.StatusRunning), string(schemas.StatusWaiting),
	string(schemas.StatusCompleted), string(schemas.StatusFailed), string(schemas.StatusCancelled),
}

// filterFlags picks runs, for every command that takes many.
type filterFlags struct {
	// filter is whole once read has returned.
	filter               client.Filter
	status, since, until string
	where                []string
	set                  *pflag.FlagSet
}

func (a *app) addFilters(cmd *cobra.Command, f *filterFlags) {
	f.set = pflag.NewFlagSet("filters", pflag.ContinueOnError)
	text := func(to *string, name, help string) { f.set.Var(singleValue{to}, name, "only runs "+help) }
	text(&f.filter.Machine, "machine", "of the machine with this `NAME`")
	text(&f.status, "status", "with this `STATUS`: "+strings.Join(statuses, ", "))
	text(&f.filter.State, "state", "that are, or have ended, in this `STATE`")
	text(&f.filter.Thread, "thread", "of the thread with this `LABEL`")
	text(&f.since, "since", "started at or after `WHEN`: 2h or 7d ago, a date, or a time")
	text(&f.until, "until", "started before `WHEN`")
	text(&f.filter.Error, "error", "with `TEXT` in their error")
	text(&f.filter.Search, "search", "with `TEXT` in their id, or in the first 256 bytes of their input")
	f.set.StringArrayVar(&f.where, "where", nil, "only runs whose indexed field now has a value, as `FIELD=VALUE`")
	f.set.BoolVar(&f.filter.Asking, "asking", false, "only runs that a person may answer now")
	f.set.BoolVar(&f.filter.Uncompensated, "uncompensated", false, "only runs with an undo that has failed, or was left")
	f.set.BoolVar(&f.filter.Held, "held", false, "only root runs that have failed, and are held")
	f.set.BoolVar(&f.filter.Roots, "roots", false, "only runs that have no parent")
	cmd.Flags().AddFlagSet(f.set)
	_ = cmd.RegisterFlagCompletionFunc("machine", a.complete(definitionNames))
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(statuses, cobra.ShellCompDirectiveNoFileComp))
}

// given returns the names of the flags that narrow the filter, which --roots=false does not.
func (f *filterFlags) given() (names []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Value.String() != flag.DefValue {
			names = append(names, flag.Name)
		}
	})
	return names
}

// read checks all that needs no mesh.
func (f *filterFlags) read() (err error) {
	if f.status != "" && !slices.Contains(statuses, f.status) {
		return usage("--status is one of %s, not %q", strings.Join(statuses, ", "), codec.Cut(f.status, 40))
	}
	f.filter.Status = schemas.Status(f.status)
	now := time.Now()
	if f.filter.Since, err = moment.Read("--since", f.since, now); err != nil {
		return asUsage(err)
	}
	if f.filter.Until, err = moment.Read("--until", f.until, now); err != nil {
		return asUsage(err)
	}
	if f.since != "" && f.until != "" && !f.filter.Until.After(f.filter.Since) {
		return usage("--until (%s) must be later than --since (%s)", f.filter.Until.Format(time.DateTime), f.filter.Since.Format(time.DateTime))
	}
	f.filter.Where = map[string]string{}
	for _, arg := range f.where {
		pair, err := pairs("--where", []string{arg})
		if err != nil {
			return err
		}
		for name, value := range pair {
			if earlier, twice := f.filter.Where[name]; twice && earlier != value {
				return usage("--where gives field %s two values, and no run has both", name)
			}
			f.filter.Where[name] = value
		}
	}
	return nil
}

// checkState refuses a state that no run is in and no machine has, as when it is misspelt.
func (f *filterFlags) checkState(ctx context.Context, c *client.Client) error {
	if f.filter.State == "" {
		return nil
	}
	for _, err := range c.List(ctx, client.Filter{Machine: f.filter.Machine, State: f.filter.State, Limit: 1, Brief: true}) {
		return badFilter(err)
	}
	states, err := stateNames(ctx, c, f.filter.Machine)
	if schemas.CodeOf(err) == schemas.CodeRefused { // an approver may list runs, but not read definitions
		return nil
	}
	if err != nil || slices.Contains(states, f.filter.State) {
		return err
	}
	text := fmt.Sprintf("%s state %q", either(f.filter.Machine == "", "no machine has a", f.filter.Machine+" has no"), codec.Cut(f.filter.State, 40))
	if nearest := expr.Nearest(f.filter.State, states); nearest != "" {
		text += ": did you mean " + nearest + "?"
	}
	return usage("%s", text)
}

// stateNames returns the states of a machine's newest revision, or with no name, of every machine's.
func stateNames(ctx context.Context, c *client.Client, name string) (states []string, _ error) {
	for definition, err := range c.Definitions(ctx) {
		if err != nil {
			return nil, err
		}
		if name != "" && definition.Name != name {
			continue
		}
		source, err := c.Source(ctx, definition.Name, 0)
		if err != nil {
			return nil, err
		}
		callee, err := machine.Compile(source)
		if err != nil {
			return nil, err
		}
		for _, state := range slices.Concat(callee.Runs(false).States, callee.Runs(true).States) {
			states = append(states, state.Name)
		}
	}
	return states, nil
}

// badFilter gives what the coordinator finds wrong with a filter the status of bad usage.
func badFilter(err error) error {
	if schemas.CodeOf(err) == schemas.CodeInvalid {
		return asUsage(err)
	}
	return err
}

// singleValue is a text flag that refuses a second value. That would be meant as "or", and pflag would keep only the last.
type singleValue struct{ text *string }

func (f singleValue) String() string { return *f.text }

func (singleValue) Type() string { return "string" }

func (f singleValue) Set(text string) error {
	if *f.text != "" && *f.text != text {
		return fmt.Errorf("it takes one value, and has %q already", *f.text)
	}
	*f.text = text
	return nil
}
