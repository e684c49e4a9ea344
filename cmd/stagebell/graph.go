package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/local"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph"
	"github.com/stagebell/stagebell/schemas"
)

var graphFormats = map[string]func(*compiled.Machine, graph.Marks) (string, error){
	"mermaid": func(m *compiled.Machine, marks graph.Marks) (string, error) { return graph.Mermaid(m, marks), nil },
	"dot":     func(m *compiled.Machine, marks graph.Marks) (string, error) { return graph.DOT(m, marks), nil },
	"svg":     graph.SVG,
}

type graphFlags struct{ format, machine, run string }

func (a *app) graphCommand() *cobra.Command {
	var f graphFlags
	cmd := &cobra.Command{
		Use:   "graph [PATH...]",
		Short: "Draw a machine, or the path that a run took through it",
		Long: `Graph draws the one machine in the files that no other calls, or the one that --machine names.
With --machine and no PATH it draws the newest revision on the mesh. With --run it draws the
revision that the run has, and marks the path taken and where the run stands.`,
		Example: `  stagebell graph expense.yaml
  stagebell graph --machine expense --format dot | dot -Tpdf > expense.pdf
  stagebell graph --run trip-9 --format svg > trip-9.svg`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(cmd *cobra.Command, paths []string) error {
			if err := f.check(cmd, paths); err != nil {
				return err
			}
			m, marks, err := a.toDraw(cmd.Context(), f, paths)
			if err != nil {
				return err
			}
			text, err := graphFormats[f.format](m, marks)
			if err == nil {
				_, err = io.WriteString(a.stdout, text)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&f.format, "format", "mermaid", "`FORMAT`: mermaid, dot or svg")
	cmd.Flags().StringVar(&f.machine, "machine", "", "`NAME` of what to draw (default: the one that no other calls)")
	cmd.Flags().StringVar(&f.run, "run", "", "mark the path of this `RUN` on the mesh")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(slices.Sorted(maps.Keys(graphFormats)), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("machine", a.complete(definitionNames))
	_ = cmd.RegisterFlagCompletionFunc("run", a.complete(runIDs))
	return cmd
}

func (f graphFlags) check(cmd *cobra.Command, paths []string) error {
	switch {
	case graphFormats[f.format] == nil:
		return usage("--format is %q: it must be mermaid, dot or svg", codec.Cut(f.format, 40))
	case cmd.Flags().Changed("run"):
		return asUsage(naming.Check("run id", f.run))
	case cmd.Flags().Changed("machine"):
		return asUsage(naming.CheckCallee("machine", f.machine))
	case len(paths) == 0:
		return usage("there is nothing to draw: give a PATH, or --machine or --run for what is on the mesh")
	case len(paths) == 1 && naming.Check("run id", paths[0]) == nil:
		if _, err := os.Stat(paths[0]); errors.Is(err, os.ErrNotExist) {
			return usage("there is no file or folder %[1]s: for what is on the mesh, write --run %[1]s or --machine %[1]s", paths[0])
		}
	}
	return nil
}

func (a *app) toDraw(ctx context.Context, f graphFlags, paths []string) (_ *compiled.Machine, marks graph.Marks, err error) {
	set, err := a.load(paths)
	if err != nil {
		return nil, marks, err
	}
	if len(paths) > 0 && f.run == "" {
		callee, err := local.Pick(set, f.machine, nil)
		if err != nil {
			return nil, marks, asUsage(err)
		}
		return callee.Runs(false), marks, nil
	}
	var source schemas.Source
	var outer bool
	err = a.withClient(0, func(c *client.Client) error {
		if f.run == "" {
			source, err = c.Source(ctx, f.machine, 0)
			return err
		}
		run, err := c.Show(ctx, f.run)
		if err != nil {
			return err
		}
		if cmp.Or(f.machine, run.Machine) != run.Machine {
			return usage("run %s is a run of %s, not of %s", run.ID, run.Machine, codec.Cut(f.machine, 200))
		}
		if source, err = c.Source(ctx, run.Machine, run.Catalog); err != nil {
			return err
		}
		if len(paths) > 0 && !slices.Contains(set.Sources, source) {
			fmt.Fprintf(a.stderr, "run %s has revision %d of %s, which is not in the files: drawing the run's own\n", run.ID, run.Revision, run.Machine)
		}
		outer = run.Outer
		marks, err = graph.Trace(run, c.History(ctx, run.ID))
		return err
	})
	if err != nil {
		return nil, marks, err
	}
	callee, err := machine.Compile(source)
	if err != nil {
		return nil, marks, err
	}
	return callee.Runs(outer), marks, nil
}
