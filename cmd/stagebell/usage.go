package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

func (a *app) usageCommand() *cobra.Command {
	var f filterFlags
	var by string
	cmd := a.remote(&cobra.Command{
		Use:   "usage",
		Short: "Add up runs, tokens and cost",
		Long: `Usage adds up the kept runs that pass the filters, with their descendants, and counts nothing twice.
A run belongs to the local day on which it started. By a field, a child that lacks it adds to the nearest
ancestor that has it.`,
		Example: `  stagebell usage --by day --since 30d
  stagebell usage --machine support --by customer --json`,
		Args:              takes,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(*cobra.Command, []string) error {
			by = cmp.Or(by, schemas.ByMachine)
			return f.read()
		},
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		if err := f.checkState(ctx, c); err != nil {
			return err
		}
		return a.printTotals(c.UsageBy(ctx, f.filter, by, time.Local), by)
	})
	a.addFilters(cmd, &f)
	cmd.Flags().Var(singleValue{&by}, "by", "the `KEY` to add up by: machine (the default), agent, day or an indexed field")
	keys := []string{schemas.ByMachine, schemas.ByAgent, schemas.ByDay}
	_ = cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(keys, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) printTotals(totals iter.Seq2[schemas.Total, error], by string) error {
	t := a.table(strings.ToUpper(by), "RUNS", "REQUESTS", "TOKENS IN", "TOKENS OUT", "COST")
	var all schemas.Total
	for total, err := range totals {
		if err != nil {
			return badFilter(err)
		}
		t.row(total, append([]string{cmp.Or(total.Key, "(none)"), strconv.Itoa(total.Runs)}, usageCells(total.Usage)...)...)
		all.Runs, all.Usage = all.Runs+total.Runs, all.Usage.Plus(total.Usage)
	}
	if !a.json { // a run may have called several agents
		t.row(nil, append([]string{"(total)", either(by == schemas.ByAgent, "-", strconv.Itoa(all.Runs))}, usageCells(all.Usage)...)...)
	}
	return t.flush()
}

func usageCells(u schemas.Usage) []string {
	cost := either(u.Cost > 0, codec.FormatCost(u.Cost), "-")
	return []string{fmt.Sprint(u.Requests), fmt.Sprint(u.InputTokens) + cached(u), fmt.Sprint(u.OutputTokens), cost}
}

func (a *app) showUsage(total schemas.Usage, stages []client.StageUsage) error {
	if total.IsZero() {
		return nil
	}
	fmt.Fprintln(a.stdout)
	t, rest := a.table("STATE", "AGENT", "ATTEMPTS", "REQUESTS", "TOKENS IN", "TOKENS OUT", "COST", "VERSION", "TOOLS"), total
	row := func(s client.StageUsage, attempts string) {
		var tools []string
		for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
			tools = append(tools, times(name, s.Tools[name]))
		}
		trace := []string{cmp.Or(strings.Join(s.Versions, " "), "-"), cmp.Or(strings.Join(tools, " "), "-")}
		t.row(nil, slices.Concat([]string{s.State, cmp.Or(s.Agent, "-"), attempts}, usageCells(s.Usage), trace)...)
	}
	for _, s := range stages {
		row(s, strconv.Itoa(s.Attempts)+either(s.Failed > 0, fmt.Sprintf(" (%d failed)", s.Failed), ""))
		rest = rest.Beyond(s.Usage)
	}
	if rest.Requests+rest.Tokens() > 0 { // of calls that are out, or that went on after they were cancelled
		row(client.StageUsage{State: "(unfinished)", Usage: rest}, "-")
	}
	row(client.StageUsage{State: "(total)", Usage: total}, "-")
	return t.flush()
}
