package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/bulk"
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
		time.Sleep(startGrace / 40)
		run, err = c.Wait(ctx, args[0])
	}
	if err != nil {
		return err
	}
	return cmp.Or(a.result(ctx, c, run), verdict(run))
}

func (a *app) answerCommand() *cobra.Command {
	var files fileFlags
	var visit int
	var who string
	cmd := a.remote(&cobra.Command{
		Use:   "answer RUN [FIELD=VALUE...]",
		Short: "Give a run the fields that it wants from a person or an event",
		Long: `Answer returns once the fields are applied, all or nothing, or refused with the reason. If it is
a descendant of RUN that waits for them, the answer goes there.`,
		Example: `  stagebell answer trip-9 verdict=pay note="within policy"
  stagebell answer trip-9 --visit 2 --file receipt=hotel.pdf`,
		Args:              takes,
		ValidArgsFunction: a.complete(runsThenFields),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("visit") && visit < 1 {
				return usage("--visit is %d: visits count from 1", visit)
			}
			return nil
		},
	}, func(ctx context.Context, c *client.Client, args []string) (err error) {
		answer := client.Answer{Run: args[0], Visit: visit, Who: who, TakenBy: new(string)}
		if answer.Text, err = pairs("answer", args[1:]); err != nil {
			return err
		}
		if answer.Files, err = files.open(); err != nil {
			return err
		}
		if len(answer.Text)+len(answer.Files) == 0 {
			return usage("there is nothing to answer: give FIELD=VALUE or --file FIELD=PATH")
		}
		if err := c.Answer(ctx, answer); err != nil {
			return err
		}
		return a.applied(ctx, c, args[0], "answered run "+*answer.TakenBy)
	})
	files.add(cmd)
	cmd.Flags().IntVar(&visit, "visit", 0, "refuse the answer unless the run is in visit `N`, as show prints it")
	cmd.Flags().StringVar(&who, "who", "", "the `NAME` of who answers, for the history")
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	var f bulkFlags
	var noUndo bool
	cmd := a.remote(&cobra.Command{
		Use:   "cancel [RUN...]",
		Short: "Cancel runs and their descendants",
		Long: `Cancel returns once the cancellation is on disk. Compensations may still be running: wait tells when they are done.
It also undoes a run that is held. Filters pick only among those, and runs that have not ended.` + bulkHelp,
		Example: `  stagebell cancel trip-9
  stagebell cancel trip-9 --no-undo
  stagebell cancel --machine expense --state approve --until 30d`,
		Args: runs,
	}, func(ctx context.Context, c *client.Client, ids []string) error {
		f.filter.Live = true
		s, err := a.pick(ctx, c, &f, ids, question{verb: "cancel", noun: "live run"})
		if err != nil {
			return err
		}
		cancel := c.Cancel
		if noUndo {
			cancel = c.CancelNoUndo
		}
		return a.change(ctx, s, "cancelled", func(ctx context.Context, j *bulk.Job) error {
			if err := cancel(ctx, j.ID); err != nil {
				return err
			}
			return a.shown(ctx, c, j)
		}, nil)
	})
	a.addBulk(cmd, &f, false)
	cmd.Flags().BoolVar(&noUndo, "no-undo", false, "undo nothing more, and list the rest as uncompensated")
	return cmd
}

// applied confirms a change: with --json by printing the run, else on standard error.
func (a *app) applied(ctx context.Context, c *client.Client, id, text string) error {
	if !a.json {
		fmt.Fprintln(a.stderr, text)
		return nil
	}
	run, err := c.Show(ctx, id)
	if err != nil {
		return fmt.Errorf("%s, but cannot show it: %w", text, err)
	}
	return a.print(run, "")
}
