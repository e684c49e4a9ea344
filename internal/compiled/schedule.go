package compiled

import (
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/stagebell/stagebell/internal/spec"
)

// Schedule says when runs of a machine start by themselves.
type Schedule struct {
	spec.Schedule
	Every time.Duration // in place of Line
	// Line is only ever given times in UTC, which stand for what the zone's clocks show.
	Line *cron.SpecSchedule
	Zone *time.Location
}

// Next is the first tick after a time, or zero if there is none. For @every, the time is that of a tick.
//
// A time of day that the clocks skip ticks when it would have come had they not changed. One that comes
// twice ticks the first time, unless the schedule is for every hour.
func (s *Schedule) Next(after time.Time) (next time.Time) {
	if s.Line == nil {
		return after.Truncate(time.Second).Add(s.Every)
	}
	const everyHour = 1<<24 - 1
	const longestChange = 24 * time.Hour
	for start := after.Add(-longestChange); next.IsZero() || start.Before(next); {
		offset, end := s.offsetFrom(start)
		first := start
		if before, _ := s.offsetFrom(start.Add(-time.Second)); before > offset && s.Line.Hour&everyHour != everyHour {
			first = start.Add(before - offset)
		}
		from := first.Add(-time.Nanosecond)
		if after.After(from) {
			from = after
		}
		shown := s.Line.Next(from.UTC().Add(offset))
		if shown.IsZero() {
			break
		}
		tick := shown.Add(-offset)
		later, _ := s.offsetFrom(end)
		if (end.IsZero() || tick.Before(end.Add(max(later-offset, 0)))) && (next.IsZero() || tick.Before(next)) {
			next = tick
		}
		if end.IsZero() {
			break
		}
		start = end
	}
	return next
}

// offsetFrom returns the zone's offset at a time, and a later time until which it holds, or zero for ever.
func (s *Schedule) offsetFrom(t time.Time) (offset time.Duration, end time.Time) {
	local := t.In(s.Zone)
	_, seconds := local.Zone()
	_, end = local.ZoneBounds()
	if !end.IsZero() && !end.After(t) { // ZoneBounds ends a leap year a day early
		end = end.Add(24 * time.Hour)
	}
	return time.Duration(seconds) * time.Second, end
}

// Latest is the last tick after one time and up to another, or zero.
func (s *Schedule) Latest(after, through time.Time) time.Time {
	latest := s.Next(after)
	switch {
	case latest.IsZero() || latest.After(through):
		return time.Time{}
	case s.Line == nil:
		return latest.Add(through.Sub(latest).Truncate(s.Every))
	}
	// Search by halves: a tick a second may have been missed for a year.
	for through.Sub(latest) >= time.Second {
		middle := latest.Add(through.Sub(latest) / 2)
		if tick := s.Next(middle); tick.IsZero() || tick.After(through) {
			through = middle
		} else {
			latest = tick
		}
	}
	return latest
}
