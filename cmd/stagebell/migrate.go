package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/bulk"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

func (a *app) migrateCommand() *cobra.Command {
	var f bulkFlags
	var dryRun bool
	var renamed []string
	cmd := a.remote(&cobra.Command{
		Use:   "migrate [RUN|MACHINE...]",
		Short: "Move runs that have not ended to the newest definitions",
		Long: `Migrate takes the runs that are named, those of the machines that are named, or all. A name that
is both means the run; --machine always means the machine. A run stays in its state,
and moves only if that state and all its values fit the new revision. It exits with 1 if any cannot move.
A run that is held or undoing moves too, and so does one with failed undos that is named.

With any other filter it prints the count, and needs --yes, --dry-run or a confirmation at a terminal.`,
		Example: `  stagebell migrate expense --dry-run
  stagebell migrate trip-9
  stagebell migrate expense --map approve=review
  stagebell migrate --machine expense --state approve --yes`,
		Args: takes,
	}, func(ctx context.Context, c *client.Client, names []string) (err error) {
		request := schemas.MigrateRequest{DryRun: dryRun}
		if request.Map, err = readMap(renamed); err != nil {
			return err
		}
		var s bulk.Selection
		if len(names) > 0 {
			s, err = runsOrMachines(ctx, c, names)
		} else {
			f.filter.Live = true
			f.yes = f.yes || dryRun || f.given() == nil || slices.Equal(f.given(), []string{"machine"})
			s, err = a.pick(ctx, c, &f, nil, question{verb: "migrate", noun: "live run"})
		}
		if err != nil {
			return err
		}
		return a.migrate(ctx, c, s, names, request)
	})
	a.addBulk(cmd, &f, true)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would happen, and change nothing")
	cmd.Flags().StringArrayVar(&renamed, "map", nil, "move runs out of a state that has been renamed, as `OLD=NEW`")
	return cmd
}

func readMap(args []string) (map[string]string, error) {
	names := map[string]string{}
	for _, arg := range args {
		old, name, found := strings.Cut(arg, "=")
		if !found {
			return nil, usage("--map takes OLD=NEW, and %q has no =", codec.Cut(arg, 80))
		}
		if err := cmp.Or(naming.Check("state name", old), naming.Check("state name", name)); err != nil {
			return nil, usage("--map: %v", err)
		}
		if earlier := names[old]; earlier != "" && earlier != name {
			return nil, usage("--map gives state %s two new names", old)
		}
		names[old] = name
	}
	return names, nil
}

// migrate prints a row for each run that is not on the newest definitions, or is among the names.
func (a *app) migrate(ctx context.Context, c *client.Client, s bulk.Selection, names []string, request schemas.MigrateRequest) error {
	var rows []*schemas.Migration
	counts := map[schemas.MigrationOutcome]int{}
	_, refused, err := a.bulk(ctx, s, func(ctx context.Context, j *bulk.Job) (err error) {
		own := request
		own.Run = j.ID
		j.Result, err = c.Migrate(ctx, own)
		return err
	}, func(j *bulk.Job, _ *terminal.Bar) {
		m := j.Result.(*schemas.Migration)
		counts[m.Outcome]++
		if m.Outcome != schemas.MigrationCurrent || slices.Contains(names, j.ID) {
			rows = append(rows, m)
		}
	})
	table := a.table("RUN", "MACHINE", "STATE", "REVISION", "OUTCOME", "REASON")
	for _, m := range rows {
		table.row(m, m.Run, m.Machine, m.State, fmt.Sprint(m.From, " → ", m.To), string(m.Outcome), m.Reason)
	}
	if err := cmp.Or(err, table.flush()); err != nil {
		return err
	}
	stuck := counts[schemas.MigrationStuck] + refused
	fmt.Fprintf(a.stderr, "%d %s, %d cannot move, %d on the newest already\n", counts[schemas.MigrationMoved],
		either(request.DryRun, "would move", "moved"), stuck, counts[schemas.MigrationCurrent])
	if stuck > 0 {
		return exit{status: exitFailed}
	}
	return nil
}

// runsOrMachines takes a name that is no run's for all the live runs of a machine.
func runsOrMachines(ctx context.Context, c *client.Client, names []string) (bulk.Selection, error) {
	var ids []string
	for _, name := range names {
		_, err := c.Peek(ctx, name)
		if code := schemas.CodeOf(err); code != schemas.CodeNotFound && code != schemas.CodeInvalid {
			ids = append(ids, name)
			continue
		}
		if _, err = c.Source(ctx, name, 0); schemas.CodeOf(err) == schemas.CodeNotFound {
			return bulk.Selection{}, fmt.Errorf("there is no run or machine %q", name)
		} else if err != nil {
			return bulk.Selection{}, err
		}
		for run, err := range c.List(ctx, client.Filter{Machine: name, Live: true, Oldest: true, Brief: true}) {
			if err != nil {
				return bulk.Selection{}, err
			}
			ids = append(ids, run.ID)
		}
	}
	return bulk.Named(ids), nil
}
