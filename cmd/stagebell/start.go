package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

func (a *app) startCommand() *cobra.Command {
	var flags startFlags
	var wait bool
	cmd := a.remote(&cobra.Command{
		Use:   "start MACHINE [INPUT]",
		Short: "Start a run on a mesh, and print its id",
		Long: `Start returns once the run is on disk. INPUT - is standard input. Starting the same --id twice
is one run; with another input it is refused.`,
		Example: `  stagebell start digest "some text"
  stagebell start digest - --wait < notes.txt
  stagebell start expense --id trip-9 --set total=412.50 --file receipt=hotel.pdf`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(definitionNames),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		start, err := flags.start(args[0], args[1:])
		if err != nil {
			return err
		}
		id, err := c.Start(ctx, start)
		switch {
		case err != nil:
			return err
		case !wait:
			return a.print(map[string]string{"id": id, "machine": start.Machine}, id)
		case terminal.Is(os.Stderr):
			fmt.Fprintln(a.stderr, "waiting for run", id)
		}
		return a.wait(ctx, c, []string{id})
	})
	flags.add(cmd)
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the run to end, and print its result")
	return cmd
}

func (a *app) waitCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:               "wait RUN",
		Short:             "Wait for a run to end, and print its result",
		Long:              `Wait goes on through restarts of the mesh. It exits with 1 if the run failed or was cancelled.`,
		Example:           `  stagebell wait trip-9 --json`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, a.wait)
}

// startGrace is how long wait looks for a run that is not there: a start that was published may still be in the inbox.
const startGrace = 2 * time.Second

func (a *app) wait(ctx context.Context, c *client.Client, args []string) error {
	run, err := c.Wait(ctx, args[0])
	for began := time.Now(); schemas.CodeOf(err) == schemas.CodeNotFound && time.Since(began) < startGrace; {
		if err := task.Sleep(ctx, startGrace/40); err != nil {
			return err
		}
		run, err = c.Wait(ctx, args[0])
	}
	if err != nil {
		return err
	}
	return cmp.Or(a.result(ctx, c, run), verdict(run))
}
