package gateway

import (
	"slices"
	"time"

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
