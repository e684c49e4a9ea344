package main

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

func (a *app) machinesCommand() *cobra.Command {
	return a.remote(&cobra.Command{
		Use:   "machines [NAME]",
		Short: "List machines and agents, or the revisions of one, with their live runs",
		Long:  `LIVE counts the runs that have not ended. Rollback takes the numbers under REVISION.`,
		Example: `  stagebell machines
  stagebell machines order`,
		Args:              takes,
		ValidArgsFunction: a.completeFirst(definitionNames),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		name := strings.Join(args, "")
		return printAll(a, c.Machines(ctx, name), 0, "NAME KIND REVISION LIVE APPLIED NOTES", func(d schemas.Applied) (any, []string) {
			notes := []string{
				either(d.Newest && name != "", "newest", ""), either(d.Newest && d.Paused, "paused", ""),
				either(d.Newest && d.Scheduled, "scheduled", ""), either(d.Removed, "removed", ""),
			}
			notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
			return struct {
					Name      string       `json:"name"`
					Machine   bool         `json:"machine"`
					Revision  int          `json:"revision"`
					Live      int          `json:"live"`
					Time      schemas.Time `json:"time"`
					Newest    bool         `json:"newest"`
					Paused    bool         `json:"paused,omitempty"`
					Scheduled bool         `json:"scheduled,omitempty"`
					Removed   bool         `json:"removed,omitempty"`
					Entry     string       `json:"entry,omitempty"`
				}{d.Name, d.Machine, d.Revision, d.Live, d.Time, d.Newest, d.Paused, d.Scheduled, d.Removed, d.Entry},
				[]string{d.Name, kindOf(d), strconv.Itoa(d.Revision), strconv.Itoa(d.Live), clock(d.Time), cmp.Or(strings.Join(notes, ", "), "-")}
		})
	})
}
