package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/bulk"
)

func (a *app) cancelCommand() *cobra.Command {
	var f bulkFlags
	var noUndo bool
	cmd := a.remote(&cobra.Command{
		Use:   "cancel [RUN...]",
		Short: "Cancel runs and their descendants",
		Long: `Cancel returns once the cancellation is on disk. Undos may still be running: wait tells when they are done.
It also undoes a run that has failed and is held. Filters pick only among runs that are held or have not ended.` + bulkHelp,
		Example: `  stagebell cancel trip-9
  stagebell cancel trip-9 --no-undo
  stagebell cancel --machine expense --state approve --until 30d`,
		Args: takes,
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
			return a.loadResult(ctx, c, j)
		}, nil)
	})
	a.addBulk(cmd, &f, false)
	cmd.Flags().BoolVar(&noUndo, "no-undo", false, "undo nothing more, and list the rest as uncompensated")
	return cmd
}
