package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:               "pause NAME",
		Short:             "Give an agent no more calls, or queue a machine's new runs",
		Long:              `What is under way goes on. The pause lasts until "stagebell resume NAME", through any restart.`,
		Example:           `  stagebell pause charge`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(definitionNames),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		if err := c.Pause(ctx, args[0]); err != nil {
			return err
		}
		return a.print(map[string]any{"name": args[0], "paused": true}, "paused "+args[0])
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:               "resume NAME",
		Short:             "End the pause of an agent or a machine",
		Example:           `  stagebell resume charge`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(definitionNames),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		if err := c.Resume(ctx, args[0]); err != nil {
			return err
		}
		return a.print(map[string]any{"name": args[0], "paused": false}, "resumed "+args[0])
	})
}
