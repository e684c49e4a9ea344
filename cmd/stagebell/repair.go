package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// repairFlags are what retry and fork share.
type repairFlags struct {
	fileFlags
	set  []string
	wait bool
}

func (f *repairFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "set any field first, as `FIELD=VALUE`; an empty value clears it")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "wait for the run to end, and print its result")
	f.fileFlags.add(cmd)
}

func (f *repairFlags) fields() (text map[string]string, files map[string]io.Reader, err error) {
	if text, err = pairs("--set", f.set); err == nil {
		files, err = f.open()
	}
	return text, files, err
}

func (a *app) retryCommand() *cobra.Command {
	var flags repairFlags
	cmd := a.remote(&cobra.Command{
		Use:   "retry RUN",
		Short: "Take a failed run on from where it failed",
		Long: `Retry redoes no stage or fan-out item that had finished, in the run or in its children.
A run that has undone any step is refused: fork it instead.`,
		Example: `  stagebell retry trip-9
  stagebell retry trip-9 --set total=41.25 --wait`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) (err error) {
		retry := client.Retry{Run: args[0]}
		if retry.Text, retry.Files, err = flags.fields(); err != nil {
			return err
		}
		if err := c.Retry(ctx, retry); err != nil {
			return err
		}
		if flags.wait {
			return a.wait(ctx, c, args)
		}
		return a.applied(ctx, c, args[0], "retrying run "+args[0])
	})
	flags.add(cmd)
	return cmd
}

func (a *app) forkCommand() *cobra.Command {
	var flags repairFlags
	var fork client.Fork
	cmd := a.remote(&cobra.Command{
		Use:   "fork RUN",
		Short: "Make a new run from where another once stood, and print its id",
		Long: `The new run begins the original's last visit to the state --at, with the context that it had then.
The original is left alone. A fork undoes only its own calls.`,
		Example:           `  stagebell fork trip-9 --at approve --id trip-9b --set total=380`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) (err error) {
		if fork.Text, fork.Files, err = flags.fields(); err != nil {
			return err
		}
		fork.Run = args[0]
		id, err := c.Fork(ctx, fork)
		if err != nil {
			return err
		}
		if flags.wait {
			return a.wait(ctx, c, []string{id})
		}
		return a.print(map[string]string{"id": id}, id)
	})
	flags.add(cmd)
	cmd.Flags().StringVar(&fork.At, "at", "", "the `STATE` to begin in")
	cmd.Flags().StringVar(&fork.ID, "id", "", "the new run's `ID`")
	_ = cmd.MarkFlagRequired("at")
	return cmd
}

func (a *app) migrateCommand() *cobra.Command {
	var machine string
	var dryRun bool
	cmd := a.remote(&cobra.Command{
		Use:   "migrate [RUN|MACHINE...]",
		Short: "Move runs that have not ended to the newest definitions",
		Long: `Migrate takes the runs that are named, those of the machines that are named, or all. A name that
is both means the run; --machine always means the machine. A run stays in its state,
and moves only if that state and all its values fit the new revision. It exits with 1 if any cannot move.`,
		Example: `  stagebell migrate expense --dry-run
  stagebell migrate trip-9`,
		Args:              takes,
		ValidArgsFunction: a.complete(runIDs),
	}, func(ctx context.Context, c *client.Client, names []string) error {
		if len(names) > 0 && machine != "" {
			return usage("give runs or --machine, not both")
		}
		runs, err := toMigrate(ctx, c, names, machine)
		if err != nil {
			return err
		}
		table, counts := a.table("RUN", "MACHINE", "STATE", "REVISION", "OUTCOME", "REASON"), map[schemas.MigrationOutcome]int{}
		for _, run := range runs {
			m, err := c.Migrate(ctx, schemas.MigrateRequest{Run: run, DryRun: dryRun})
			if err != nil {
				_ = table.flush()
				return err
			}
			if counts[m.Outcome]++; slices.Contains(names, run) || m.Outcome != schemas.MigrationCurrent {
				table.row(m, m.Run, m.Machine, m.State, fmt.Sprint(m.From, " → ", m.To), string(m.Outcome), m.Reason)
			}
		}
		if err := table.flush(); err != nil {
			return err
		}
		fmt.Fprintf(a.stderr, "%d %s, %d cannot move, %d on the newest already\n", counts[schemas.MigrationMoved],
			map[bool]string{false: "moved", true: "would move"}[dryRun], counts[schemas.MigrationStuck], counts[schemas.MigrationCurrent])
		if counts[schemas.MigrationStuck] > 0 {
			return exit{status: exitFailed}
		}
		return nil
	})
	a.machineFlag(cmd, &machine)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would happen, and change nothing")
	return cmd
}

func toMigrate(ctx context.Context, c *client.Client, names []string, machine string) (ids []string, err error) {
	if len(names) == 0 {
		return liveRuns(ctx, c, machine)
	}
	for _, name := range names {
		runs := []string{name}
		if _, err := c.Show(ctx, name); schemas.CodeOf(err) == schemas.CodeNotFound || schemas.CodeOf(err) == schemas.CodeInvalid {
			if _, err = c.Source(ctx, name, 0); schemas.CodeOf(err) == schemas.CodeNotFound {
				return nil, fmt.Errorf("there is no run or machine %q", name)
			} else if err != nil {
				return nil, err
			}
			if runs, err = liveRuns(ctx, c, name); err != nil {
				return nil, err
			}
		}
		ids = append(ids, runs...)
	}
	return ids, nil
}

func liveRuns(ctx context.Context, c *client.Client, machine string) (ids []string, err error) {
	// Running is listed twice, so that a run which changes status between two listings is in one.
	for _, status := range []schemas.Status{schemas.StatusRunning, schemas.StatusWaiting, schemas.StatusRunning} {
		for run, err := range c.List(ctx, client.Filter{Machine: machine, Status: status}) {
			if err != nil {
				return nil, err
			}
			ids = append(ids, run.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
