package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/cmd/stagebell/internal/differ"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

func (a *app) applyCommand() *cobra.Command {
	var replace, dryRun bool
	cmd := &cobra.Command{
		Use:   "apply PATH...",
		Short: "Give definitions to a mesh",
		Long: `Apply checks definitions and makes them the newest of their names, all or nothing. Runs that
have started keep the revision that they have. Of commands and prompts it sends only a hash:
workers read those from their own files.`,
		Example: `  stagebell apply flows/
  stagebell apply flows/ --dry-run`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(cmd *cobra.Command, paths []string) error {
			set, err := a.load(paths)
			if err != nil {
				return err
			}
			return a.withClient(0, func(c *client.Client) error {
				return a.deploy(cmd.Context(), c, client.Change{Sources: replacing(set.Sources, replace), DryRun: dryRun})
			})
		}),
	}
	replaceFlag(cmd, &replace)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the difference, and the live runs that it would leave without a worker")
	a.jsonFlag(cmd)
	return cmd
}

func replaceFlag(cmd *cobra.Command, replace *bool) {
	cmd.Flags().BoolVar(replace, "replace", false, "change an agent though it came with a machine that is not in these files, and still calls it")
}

func replacing(sources []schemas.Source, replace bool) []schemas.Source {
	for i := range sources {
		sources[i].Replace = replace
	}
	return sources
}

func (a *app) rollbackCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Make an earlier revision of a machine or agent the newest",
		Long: `Rollback goes back to the revision that was the newest before the present one, or to REVISION. It
changes that one name, and no run that has started. It also brings back a name that was removed.`,
		Example: `  stagebell rollback order
  stagebell rollback order 3`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(definitionNames),
		PreRunE: func(_ *cobra.Command, args []string) error {
			_, err := rollbackOf(args)
			return err
		},
	}, func(ctx context.Context, c *client.Client, args []string) error {
		change, _ := rollbackOf(args)
		return a.deploy(ctx, c, change)
	})
}

func rollbackOf(args []string) (change client.Change, err error) {
	change.Rollback = args[0]
	if len(args) > 1 {
		if change.Revision, err = strconv.Atoi(args[1]); err != nil || change.Revision < 1 {
			return change, usage("REVISION is %q: it must be a number that `stagebell machines NAME` lists", codec.Cut(args[1], 40))
		}
	}
	return change, nil
}

func (a *app) removeCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:   "remove NAME...",
		Short: "Take machines and agents off a mesh",
		Long: `Remove is refused while a live run or another machine needs one of them. It takes the entries that are
nested in them too. Schedules stop, and ended runs stay.`,
		Example:           `  stagebell remove digest shorten`,
		Args:              takes,
		ValidArgsFunction: a.complete(definitionNames),
	}, func(ctx context.Context, c *client.Client, names []string) error {
		return a.deploy(ctx, c, client.Change{Remove: names})
	})
}

// changed is one line of what a change has done, or would do.
type changed struct {
	Name         string   `json:"name"`
	Machine      bool     `json:"machine"`
	Revision     int      `json:"revision"`
	Changed      bool     `json:"changed"`
	Removed      bool     `json:"removed,omitempty"`
	Difference   []string `json:"difference,omitempty"`
	Stranded     int      `json:"stranded,omitempty"`
	Unserved     []string `json:"unserved,omitempty"`
	StrandedRuns []string `json:"strandedRuns,omitempty"`
}

func (a *app) deploy(ctx context.Context, c *client.Client, change client.Change) error {
	applied, err := c.Deploy(ctx, change)
	if err != nil {
		return err
	}
	t, notes := a.table("NAME", "KIND", "REVISION", "CHANGED"), []string(nil)
	for i, d := range applied {
		row := changed{d.Name, d.Machine, d.Revision, d.Changed, d.Removed, nil, d.Stranded, d.Unserved, d.StrandedRuns}
		if change.DryRun && d.Changed {
			if row.Difference, err = difference(ctx, c, change.Sources[i]); err != nil {
				return err
			}
		}
		notes = append(notes, row.notes()...)
		t.row(row, d.Name, kindOf(d), strconv.Itoa(d.Revision), either(d.Changed, either(d.Removed, "removed", "yes"), "no"))
	}
	err = t.flush()
	for i := 0; i < len(notes) && err == nil && !a.json; i++ {
		_, err = fmt.Fprintln(a.stdout, notes[i])
	}
	if change.DryRun {
		fmt.Fprintln(a.stderr, "This was a dry run: nothing has changed.")
	} else {
		a.sayBehind(ctx, c, applied)
	}
	return err
}

func kindOf(d schemas.Applied) string { return either(d.Machine, "machine", "agent") }

func difference(ctx context.Context, c *client.Client, next schemas.Source) ([]string, error) {
	old, err := c.Source(ctx, next.Name, 0)
	if schemas.CodeOf(err) == schemas.CodeNotFound {
		return []string{"+ all of it"}, nil
	} else if err != nil {
		return nil, err
	}
	return differ.Lines(old, next)
}

func (row changed) notes() (lines []string) {
	for _, line := range row.Difference {
		lines = append(lines, "  "+terminal.Line(line))
	}
	if row.Stranded > 0 {
		more := either(row.Stranded > len(row.StrandedRuns), " …", "")
		lines = append(lines, fmt.Sprintf("  ! %s would have no worker for %s: %s%s",
			count(row.Stranded, "live run"), strings.Join(row.Unserved, ", "), strings.Join(row.StrandedRuns, " "), more))
	}
	if lines == nil {
		return nil
	}
	return append([]string{"", row.Name + ":"}, lines...)
}

// sayBehind warns of each changed agent whose workers all still have another entry. It is only advice, so errors are dropped.
func (a *app) sayBehind(ctx context.Context, c *client.Client, applied []schemas.Applied) {
	entries := map[string]bool{}
	for _, d := range applied {
		if d.Changed && d.Entry != "" {
			entries[d.Name] = true
		}
	}
	if len(entries) == 0 {
		return
	}
	for s, err := range c.Workers(ctx) {
		if err == nil && entries[s.Agent] && len(s.Workers) > 0 && !slices.ContainsFunc(s.Workers, func(w schemas.Hello) bool { return !w.Behind }) {
			fmt.Fprintf(a.stderr, "Every worker of %s has another entry, and goes on with it until one is started with this entry.\n", s.Agent)
		}
	}
}
