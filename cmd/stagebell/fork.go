package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
)

func (a *app) forkCommand() *cobra.Command {
	var flags repairFlags
	var fork client.Fork
	cmd := a.remote(&cobra.Command{
		Use:   "fork RUN",
		Short: "Make a new run from where another once stood, and print its id",
		Long: `The new run begins the original's last visit to the state --at, with the context that it had then.
The original is left alone. A fork undoes only its own calls. Its thread is its own, and begins with
what agents remembered in the mesh before that visit.`,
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
