package gateway

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// costRow is what a machine, or a value of a field, has cost.
type costRow struct {
	schemas.Total
	Share float64 // of the greatest cost
	Link  string  // to its runs
}

type machineField struct{ Machine, Field string }

type overview struct {
	Period      period
	Machine, By string
	Machines    []string
	Fields      []machineField
	Charts      []chart
	Steps       []step
	Costs       []costRow
}

// Link is to the overview with some pairs of names and values changed.
func (v *overview) Link(pairs ...string) string {
	return search{path: "/overview", query: url.Values{}}.With(slices.Concat([]string{"period", v.Period.String(), "machine", v.Machine, "by", v.By}, pairs)...)
}

func (s *site) overview(r *http.Request) (*page, error) {
	ctx, query := r.Context(), r.URL.Query()
	f := client.Filter{Period: cmp.Or(query.Get("period"), time.Now().UTC().Format(time.DateOnly)), Machine: query.Get("machine")}
	totals, err := collect(s.c.UsageBy(ctx, f, "", nil))
	if err != nil {
		return nil, err
	}
	v := &overview{Period: periodOf(f.Period), Machine: f.Machine, By: query.Get("by")}
	v.Steps = v.Period.steps(totals)
	whole := func(n float64) string { return number(int64(n)) }
	v.Charts = []chart{
		chartOf("runs", "Runs", schemas.StatusRunning, v.Steps, func(t schemas.Total) float64 { return float64(t.Runs) }, whole),
		chartOf("failures", "Failed", schemas.StatusFailed, v.Steps, func(t schemas.Total) float64 { return float64(t.Failed) }, whole),
		chartOf("cost", "Cost", schemas.StatusCompleted, v.Steps, func(t schemas.Total) float64 { return t.Usage.Cost }, money),
	}
	definitions, err := collect(s.c.Definitions(ctx))
	if err != nil {
		return nil, err
	}
	v.Machines = []string{v.Machine}
	for _, d := range definitions {
		if d.Machine {
			v.Machines = append(v.Machines, d.Name)
		}
		for _, field := range d.Indexed {
			if (v.Machine == "" || v.Machine == d.Name) && field != schemas.ByMachine {
				v.Fields = append(v.Fields, machineField{d.Name, field})
			}
		}
	}
	v.Machines = choices(v.Machines)
	return &page{template: "overview", Title: "Overview", Tab: "overview", Live: true, Body: v}, s.addCosts(ctx, v, f)
}

func (s *site) addCosts(ctx context.Context, v *overview, f client.Filter) error {
	totals, err := collect(s.c.UsageBy(ctx, f, cmp.Or(v.By, schemas.ByMachine), nil))
	slices.SortStableFunc(totals, func(a, b schemas.Total) int {
		return cmp.Or(cmp.Compare(b.Usage.Cost, a.Usage.Cost), cmp.Compare(b.Usage.Tokens(), a.Usage.Tokens()), cmp.Compare(b.Runs, a.Runs))
	})
	for _, total := range totals {
		row, machine, where := costRow{Total: total}, total.Key, ""
		if v.By != "" && v.By != schemas.ByMachine {
			machine, where = v.Machine, v.By+"="+total.Key
		}
		if row.Link = link("/", "machine", machine, "where", where, "since", v.Period.Since(), "until", v.Period.Until()); total.Usage.Cost > 0 {
			row.Share = total.Usage.Cost / totals[0].Usage.Cost
		}
		v.Costs = append(v.Costs, row)
	}
	return err
}
