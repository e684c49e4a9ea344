package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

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
		u := s.Usage
		t.row(nil, s.State, cmp.Or(s.Agent, "-"), attempts, fmt.Sprint(u.Requests), fmt.Sprint(u.InputTokens)+cached(u), fmt.Sprint(u.OutputTokens),
			either(u.Cost > 0, schemas.FormatCost(u.Cost), "-"), cmp.Or(strings.Join(s.Versions, " "), "-"), cmp.Or(strings.Join(tools, " "), "-"))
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

func describeUsage(u schemas.Usage) string {
	return fmt.Sprintf("%s, %d tokens in%s, %d out", count(int(u.Requests), "request"), u.InputTokens, cached(u), u.OutputTokens) +
		either(u.Cost > 0, ", cost "+schemas.FormatCost(u.Cost), "")
}

// cached follows a count of input tokens.
func cached(u schemas.Usage) string {
	var parts []string
	if u.CacheReadTokens > 0 {
		parts = append(parts, fmt.Sprint(u.CacheReadTokens, " from cache"))
	}
	if u.CacheWriteTokens > 0 {
		parts = append(parts, fmt.Sprint(u.CacheWriteTokens, " to cache"))
	}
	return either(parts != nil, " ("+strings.Join(parts, ", ")+")", "")
}

// describeTools keeps the order, and folds repeats.
func describeTools(calls []string) string {
	var folded []string
	for from, i := 0, 1; i <= len(calls); i++ {
		if i == len(calls) || calls[i] != calls[from] {
			folded, from = append(folded, times(calls[from], i-from)), i
		}
	}
	return strings.Join(folded, " ")
}

func times(name string, n int) string { return name + either(n > 1, fmt.Sprint("×", n), "") }
