package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

// shownPath is how many of a run's last states show prints.
const shownPath = 12

func (a *app) showCommand() *cobra.Command {
	var field string
	cmd := a.remote(&cobra.Command{
		Use:   "show RUN",
		Short: "Show where a run is, its context, why it waits, and what it has cost",
		Long:  `Show cuts long values short. --json prints them whole, and --field prints one, byte for byte.`,
		Example: `  stagebell show trip-9
  stagebell show trip-9 --field receipt > hotel.pdf`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(runIDs),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		run, err := c.Show(ctx, args[0])
		switch {
		case err != nil:
			return err
		case field != "":
			return a.showField(ctx, c, run, field)
		}
		var stages []client.StageUsage
		if !run.Usage.IsZero() { // else a long history would be read for nothing
			if stages, err = c.Usage(ctx, run.ID); err != nil {
				return err
			}
		}
		if a.json {
			return a.print(struct {
				*schemas.Run
				Stages []client.StageUsage `json:"stages,omitempty"`
			}{run, stages}, "")
		}
		return cmp.Or(a.showRun(run), a.showUsage(run.Usage, stages))
	})
	cmd.Flags().StringVar(&field, "field", "", "print only the value of this `FIELD`")
	return cmd
}

func blobIn(run *schemas.Run, field string) (schemas.Blob, bool) {
	blob, ok := schemas.BlobOf(run.Context[field])
	return blob, ok && slices.Contains(run.Blobs, field)
}

func (a *app) showField(ctx context.Context, c *client.Client, run *schemas.Run, field string) error {
	value, present := run.Context[field]
	blob, isBlob := blobIn(run, field)
	switch {
	case !present:
		return fmt.Errorf("run %s has no value for field %s; it has %s", run.ID, field,
			either(len(run.Context) > 0, strings.Join(slices.Sorted(maps.Keys(run.Context)), ", "), "none at all"))
	case a.json:
		return a.print(value, "")
	case isBlob:
		return a.raw(c.OpenBlob(ctx, run.ID, blob))
	}
	return a.raw(strings.NewReader(schemas.Text(value)))
}

func (a *app) showRun(run *schemas.Run) error {
	t := a.table()
	line := func(name, text string) {
		if text != "" {
			t.row(nil, name, text)
		}
	}
	line("run", run.ID)
	line("machine", run.Machine+either(run.Revision > 0, fmt.Sprintf(", revision %d", run.Revision), ""))
	line("parent", run.Parent)
	line("status", string(run.Status))
	line("state", run.State)
	earlier := max(len(run.Path)-shownPath, 0)
	line("path", either(earlier > 0, fmt.Sprintf("(%d more) → ", earlier), "")+strings.Join(run.Path[earlier:], " → "))
	line("started", clock(run.Started))
	if run.Status.Ended() {
		line("took", terminal.Duration(run.Updated.Sub(run.Started)))
	}
	for _, w := range run.Waiting {
		line("waits for", describeWaiting(run, w))
	}
	if run.Due != 0 {
		line("next timer", clock(run.Due)+", in "+terminal.Duration(time.Until(run.Due.Std())))
	}
	if run.Error != nil {
		line("error", describeError(run.Error))
	}
	if run.Output != nil {
		line("output", brief(*run.Output))
	} else if run.OutputBlob != nil {
		line("output", describeBlob(*run.OutputBlob))
	}
	if len(run.Context) > 0 {
		t.row(nil)
		t.row(nil, "FIELD", "WRITER", "VALUE")
	}
	for _, field := range slices.Sorted(maps.Keys(run.Context)) {
		value := brief(run.Context[field])
		if blob, ok := blobIn(run, field); ok {
			value = describeBlob(blob)
		}
		t.row(nil, field, run.Writers[field], value)
	}
	return t.flush()
}

func describeBlob(blob schemas.Blob) string { return fmt.Sprintf("a blob of %d bytes", blob.Size) }
