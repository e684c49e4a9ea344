package main

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

func (a *app) listCommand() *cobra.Command {
	var f filterFlags
	var limit int
	var refused, texts bool
	cmd := a.remote(&cobra.Command{
		Use:   "list",
		Short: "List runs, newest first",
		Long: `List includes child runs. A run must pass every filter. Case does not count in --error and --search,
and no character is a wildcard. With --refused it lists the messages that could not be applied instead.`,
		Example: `  stagebell list --machine expense --status waiting
  stagebell list --where customer=acme --since 7d
  stagebell list --error "rate limit" --limit 0 --json
  stagebell list --refused`,
		Args:              takes,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(*cobra.Command, []string) error {
			if limit < 0 {
				return usage("--limit is %d: it must be positive, or 0 for all", limit)
			}
			if filters := f.given(); refused && filters != nil {
				return usage("--%s is for runs, and cannot go with --refused", filters[0])
			}
			if refused && texts {
				return usage("--texts is for runs, and cannot go with --refused")
			}
			return f.read()
		},
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		if refused {
			return printAll(a, c.Refused(ctx), limit, "TIME SUBJECT REASON BODY", refusalRow)
		}
		if err := f.checkState(ctx, c); err != nil {
			return err
		}
		f.filter.Texts = texts
		return badFilter(a.list(ctx, c, f.filter, limit))
	})
	a.addFilters(cmd, &f)
	cmd.Flags().IntVar(&limit, "limit", 50, "list at most `N`; 0 is all")
	cmd.Flags().BoolVar(&texts, "texts", false, "add each run's input and output")
	cmd.Flags().BoolVar(&refused, "refused", false, "list refused messages")
	return cmd
}

// list shows the runs' errors if they were picked by those.
func (a *app) list(ctx context.Context, c *client.Client, filter client.Filter, limit int) error {
	if limit > 0 {
		filter.Limit = limit + 1 // to tell whether there are more
	}
	filter.Brief = !a.json
	withErrors := filter.Error != "" || filter.Uncompensated
	header := "ID MACHINE STATUS STATE STARTED" + either(filter.Texts, " INPUT OUTPUT", "") + either(withErrors, " ERROR", "")
	return printAll(a, c.List(ctx, filter), limit, header, func(run schemas.Summary) (any, []string) {
		cells := []string{run.ID, run.Machine, string(run.Status) + either(run.Held, " (held)", ""), run.State, clock(run.Started)}
		if filter.Texts {
			cells = append(cells, listedText(run, "input", &run.Input), listedText(run, "output", run.Output))
		}
		if withErrors && run.Error != nil {
			cells = append(cells, codec.Cut(run.Error.Message, briefBytes))
		}
		return run, cells
	})
}

func listedText(run schemas.Summary, name string, text *string) string {
	switch {
	case slices.Contains(run.Omitted, name):
		return "(see show)"
	case text == nil:
		return ""
	}
	return codec.Cut(*text, briefBytes)
}

// refusalRow prints a body as text if it is text.
func refusalRow(r schemas.Refusal) (any, []string) {
	v := struct {
		schemas.Refusal
		Body       *string `json:"body,omitempty"`
		BodyBase64 []byte  `json:"bodyBase64,omitempty"`
	}{Refusal: r, BodyBase64: r.Body}
	if utf8.Valid(r.Body) {
		v.Body, v.BodyBase64 = new(string(r.Body)), nil
	}
	return v, []string{clock(r.Time), r.Subject, r.Reason, codec.Cut(string(r.Body), briefBytes)}
}
