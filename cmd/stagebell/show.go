package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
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
		input, blob, err := a.inputOf(ctx, c, run.ID)
		if err != nil {
			return err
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
				Input     string              `json:"input,omitempty"`
				InputBlob *schemas.Blob       `json:"inputBlob,omitempty"`
				Stages    []client.StageUsage `json:"stages,omitempty"`
			}{run, input, blob, stages}, "")
		}
		return cmp.Or(a.showRun(run, input, blob), a.showUsage(run.Usage, stages))
	})
	cmd.Flags().StringVar(&field, "field", "", "print only the value of this `FIELD`")
	return cmd
}

// inputOf returns a run's input as text, unless it is a blob, as a child's may be. Without --json, it reads only
// the beginning of a long text.
func (a *app) inputOf(ctx context.Context, c *client.Client, id string) (string, *schemas.Blob, error) {
	run, err := c.Peek(ctx, id)
	if err != nil {
		return "", nil, err
	}
	input := run.Stored["input"]
	if blob, ok := refs.Blob(input); ok {
		return "", &blob, nil
	}
	if ref := input.Ref; ref != nil && ref.Format == schemas.FormatText && !a.json {
		start, err := io.ReadAll(io.LimitReader(c.OpenBlob(ctx, id, schemas.Blob{Ref: ref.ID, Size: ref.Size}), briefBytes+1))
		return string(start), nil, err
	}
	plain, err := c.Load(ctx, id, input)
	return codec.Text(plain), nil, err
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
	return a.raw(strings.NewReader(codec.Text(value)))
}

func (a *app) showRun(run *schemas.Run, input string, inputBlob *schemas.Blob) error {
	t := a.table()
	line := func(name, text string) {
		if text != "" {
			t.row(nil, name, text)
		}
	}
	line("run", run.ID)
	line("machine", run.Machine+either(run.Revision > 0, fmt.Sprintf(", revision %d", run.Revision), ""))
	line("parent", run.Parent)
	if inputBlob != nil {
		line("input", describeBlob(*inputBlob))
	} else if input != "" {
		line("input", brief(input))
	}
	line("status", describeStatus(run))
	line("priority", string(run.Priority))
	line("state", run.State)
	if p := run.Progress; p.Total > 0 {
		line("calls", fmt.Sprintf("%d of %d done", p.Succeeded, p.Total)+either(p.Failed > 0, fmt.Sprintf(", %d failed", p.Failed), ""))
	}
	earlier := max(len(run.Path)-shownPath, 0)
	line("path", either(earlier > 0, fmt.Sprintf("(%d more) → ", earlier), "")+strings.Join(run.Path[earlier:], " → "))
	line("started", clock(run.Started))
	if run.Status.Ended() {
		line("took", terminal.Duration(run.Updated.Sub(run.Started)))
	}
	for _, w := range run.Waiting {
		line("waits for", describeWaiting(run, w))
	}
	for _, w := range run.Correctable {
		line("may correct", describeWaiting(run, w))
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
