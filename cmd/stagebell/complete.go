package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// completionPatience keeps a shell from hanging on a mesh that is down.
	completionPatience = time.Second
	completedRuns      = 1000
)

func completePaths(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}

// lookup returns candidates, each with an optional description after a tab. It has none to give
// after an error.
type lookup func(ctx context.Context, c *client.Client, args []string) []string

func (a *app) complete(find lookup) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
		directive := cobra.ShellCompDirectiveNoFileComp
		_ = a.withClient(completionPatience, func(c *client.Client) error {
			for _, candidate := range find(cmd.Context(), c, args) {
				if strings.HasPrefix(candidate, typed) {
					matches = append(matches, candidate)
				}
				if strings.HasSuffix(candidate, "=") {
					directive |= cobra.ShellCompDirectiveNoSpace
				}
			}
			return nil
		})
		return matches, directive
	}
}

// completeFirst completes only a command's first argument.
func (a *app) completeFirst(find lookup) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(find)(cmd, args, typed)
	}
}

func runIDs(ctx context.Context, c *client.Client, _ []string) (ids []string) {
	for run, err := range c.List(ctx, client.Filter{Limit: completedRuns}) {
		if err == nil {
			ids = append(ids, run.ID+"\t"+run.Machine+", "+string(run.Status))
		}
	}
	return ids
}

func definitionNames(ctx context.Context, c *client.Client, _ []string) (names []string) {
	for definition, err := range c.Definitions(ctx) {
		if err == nil {
			names = append(names, definition.Name)
		}
	}
	return names
}

// runsThenFields gives a run, and then the fields that it waits for.
func runsThenFields(ctx context.Context, c *client.Client, args []string) (fields []string) {
	if len(args) == 0 {
		return runIDs(ctx, c, args)
	}
	if run, err := c.Show(ctx, args[0]); err == nil {
		for _, w := range run.Waiting {
			if w.From != schemas.FromAgent {
				fields = append(fields, w.Field+"=")
			}
		}
	}
	return fields
}

// completeKept gives the runs whose stores `stagebell run` has kept.
func completeKept(*cobra.Command, []string, string) (ids []string, _ cobra.ShellCompDirective) {
	if dir, err := stateDir("runs"); err == nil {
		stores, _ := os.ReadDir(dir)
		for _, store := range stores {
			ids = append(ids, store.Name())
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
