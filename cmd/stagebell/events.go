package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

const eventClock = "2006-01-02 15:04:05.000"

func (a *app) historyCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:               "history RUN",
		Short:             "List a run's events, oldest first",
		Long:              `History lists the run's own events. Tail includes those of its descendants.`,
		Example:           `  stagebell history trip-9`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		return printAll(a, c.History(ctx, args[0]), 0, "SEQ TIME EVENT STATE DETAILS", func(e schemas.Event) (any, []string) {
			return e, []string{strconv.Itoa(e.Seq), e.Time.Std().Local().Format(eventClock), string(e.Type), e.State, describeEvent(e)}
		})
	})
}

func (a *app) tailCommand() *cobra.Command {
	var machine string
	cmd := a.remote(&cobra.Command{
		Use:   "tail [RUN]",
		Short: "Print events as they happen",
		Long: `Tail prints the events of all runs from now on. Given a RUN, it prints every event of that run
and its descendants from the first, and exits when the run has ended.`,
		Example: `  stagebell tail --machine expense
  stagebell tail trip-9 --json`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		ctx = onSignals(ctx).Drain
		if len(args) > 0 {
			return a.printEvents(ctx, c.Follow(ctx, args[0]), machine)
		}
		events, err := c.Tail(ctx, machine)
		if err != nil {
			return err
		}
		fmt.Fprintln(a.stderr, "listening for events")
		return a.printEvents(ctx, events, machine)
	})
	a.machineFlag(cmd, &machine)
	return cmd
}

func (a *app) printEvents(ctx context.Context, events iter.Seq2[schemas.Event, error], machine string) error {
	for e, err := range events {
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, client.ErrMissedEvents):
			fmt.Fprintln(a.stderr, err)
		case err != nil:
			return err
		case machine == "" || e.Machine == machine:
			line := fmt.Sprintf("%s  %s  %s  %-9s  %s  %s", e.Time.Std().Local().Format(eventClock), e.Run, e.Machine, e.Type, e.State, describeEvent(e))
			if err := a.print(e, terminal.Line(strings.TrimSpace(line))); err != nil {
				return err
			}
		}
	}
	return nil
}
