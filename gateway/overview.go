package gateway

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// period is a day or a month in UTC, for which the mesh keeps totals ready.
type period struct {
	start time.Time
	Month bool
}

const monthLayout = "2006-01"

// periodOf takes what the mesh has taken.
func periodOf(text string) period {
	if start, err := time.Parse(monthLayout, text); err == nil {
		return period{start, true}
	}
	start, _ := time.Parse(time.DateOnly, text)
	return period{start: start}
}

func (p period) pick(day, month string) string {
	if p.Month {
		return month
	}
	return day
}

func (p period) String() string { return p.start.Format(p.pick(time.DateOnly, monthLayout)) }

// Name is for a heading.
func (p period) Name() string {
	return p.start.Format(p.pick("Monday, 2 January 2006", "January 2006"))
}

// Plus returns a later period or an earlier.
func (p period) Plus(n int) period {
	if p.Month {
		return period{p.start.AddDate(0, n, 0), true}
	}
	return period{start: p.start.AddDate(0, 0, n)}
}

// ItsMonth is the month that it is, or is in.
func (p period) ItsMonth() string { return p.start.Format(monthLayout) }

// ItsDay is today if that is in it, and else its first.
func (p period) ItsDay() string {
	if now := time.Now().UTC(); p.Month && now.Format(monthLayout) == p.ItsMonth() {
		return now.Format(time.DateOnly)
	}
	return p.start.Format(time.DateOnly)
}

// Since is its first day, for a filter.
func (p period) Since() string { return p.start.Format(time.DateOnly) }

// Until follows its last day.
func (p period) Until() string { return p.Plus(1).Since() }

// step is an hour of a day, or a day of a month.
type step struct {
	schemas.Total
	Label, Since, Until string
}

// steps has one for each, whether or not it has a total.
func (p period) steps(totals []schemas.Total) (steps []step) {
	length := time.Hour
	if p.Month {
		length = 24 * time.Hour
	}
	bound := p.pick("2006-01-02T15:04", time.DateOnly)
	for t := p.start; t.Before(p.Plus(1).start); t = t.Add(length) {
		s := step{Label: t.Format(p.pick("15:04", "2 Jan")), Since: t.Format(bound), Until: t.Add(length).Format(bound)}
		key := t.Format(p.pick("2006-01-02T15", time.DateOnly))
		if i := slices.IndexFunc(totals, func(total schemas.Total) bool { return total.Key == key }); i >= 0 {
			s.Total = totals[i]
		}
		steps = append(steps, s)
	}
	return steps
}

// chart is one measure over a period's steps. Its bars are in shares of its width and height.
type chart struct {
	ID, Name string
	Tone     schemas.Status
	Sum      string
	Peak     *bar // nil if all are 0
	Bars     []*bar
	Ticks    []string
}

type bar struct {
	Label, Value             string
	Left, Width, Top, Height float64
}

func chartOf(id, name string, tone schemas.Status, steps []step, measure func(schemas.Total) float64, format func(float64) string) chart {
	c := chart{ID: id, Name: name, Tone: tone, Ticks: []string{steps[0].Label, steps[len(steps)/2].Label, steps[len(steps)-1].Label}}
	var sum, most float64
	for _, s := range steps {
		sum, most = sum+measure(s.Total), max(most, measure(s.Total))
	}
	c.Sum = format(sum)
	for i, s := range steps {
		const gap, least = .2, .02 // so that a small one shows
		value, slot := measure(s.Total), 1/float64(len(steps))
		if value == 0 {
			continue
		}
		b := &bar{Label: s.Label, Value: format(value), Left: (float64(i) + gap/2) * slot, Width: (1 - gap) * slot, Height: max(value/most, least)}
		if b.Top = 1 - b.Height; value == most {
			c.Peak = b
		}
		c.Bars = append(c.Bars, b)
	}
	return c
}

// money has two places, or as many as a small cost needs to show two digits.
func money(cost float64) string {
	switch {
	case cost == 0:
		return "0"
	case cost < .1:
		return strconv.FormatFloat(cost, 'f', 1-int(math.Floor(math.Log10(cost))), 64)
	case cost > 1e15:
		return codec.FormatCost(cost)
	}
	cents := int64(math.Round(100 * cost))
	return fmt.Sprintf("%s.%02d", number(cents/100), cents%100)
}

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
	totals, err := collect(s.c.Totals(ctx, f, "", nil))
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
	totals, err := collect(s.c.Totals(ctx, f, cmp.Or(v.By, schemas.ByMachine), nil))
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
