package machine

import (
	"strings"
	"time"
	_ "time/tzdata" // a coordinator must know every zone that passed the check elsewhere

	cron "github.com/netresearch/go-cron"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Schedule says when runs of a machine start by themselves.
type Schedule struct {
	spec.Schedule
	every time.Duration // in place of line
	// line is only ever given times in UTC, which stand for what the zone's clocks show.
	line *cron.SpecSchedule
	zone *time.Location
}

func (u *unit) schedule(decl *spec.Schedule) *Schedule {
	if decl == nil || !u.Has(&decl.Cron) {
		return nil
	}
	s := &Schedule{Schedule: *decl}
	var err error
	s.zone, err = time.LoadLocation(decl.Timezone)
	if err != nil || decl.Timezone == "Local" {
		u.Errorf(&decl.Timezone, "%q is no time zone: write its IANA name, such as Europe/Lisbon", codec.Cut(decl.Timezone, 60))
		s.zone = time.UTC
	}
	if interval, isInterval := strings.CutPrefix(strings.TrimSpace(decl.Cron), "@every "); isInterval {
		s.every = u.interval(decl, strings.TrimSpace(interval))
	} else {
		s.line = u.cronLine(&decl.Cron)
	}
	return s
}

func (u *unit) interval(decl *spec.Schedule, text string) time.Duration {
	var d schemas.Duration
	valid := u.check(&decl.Cron, d.UnmarshalText([]byte(text)))
	every := time.Duration(d).Truncate(time.Second)
	switch {
	case valid && every == 0:
		u.Errorf(&decl.Cron, "ticks are at least a second apart")
	case every != time.Duration(d):
		u.refuse(&decl.Cron, "ticks are a whole number of seconds apart: write @every %v", every)
	}
	if u.Has(&decl.Timezone) {
		u.Warnf(&decl.Timezone, `timezone is ignored, since @every counts from when the machine is applied: for a time of day, write a line such as "0 9 * * *"`)
	}
	return every
}

// Next is the first tick after a time, or zero if there is none. For @every, the time is that of a tick.
//
// A time of day that the clocks skip ticks when it would have come had they not changed. One that comes
// twice ticks the first time, unless the schedule is for every hour.
func (s *Schedule) Next(after time.Time) (next time.Time) {
	if s.line == nil {
		return after.Truncate(time.Second).Add(s.every)
	}
	const everyHour = 1<<24 - 1
	const longestChange = 24 * time.Hour
	for start := after.Add(-longestChange); next.IsZero() || start.Before(next); {
		offset, end := s.offsetFrom(start)
		first := start
		if before, _ := s.offsetFrom(start.Add(-time.Second)); before > offset && s.line.Hour&everyHour != everyHour {
			first = start.Add(before - offset)
		}
		from := first.Add(-time.Nanosecond)
		if after.After(from) {
			from = after
		}
		shown := s.line.Next(from.UTC().Add(offset))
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
	local := t.In(s.zone)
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
	case s.line == nil:
		return latest.Add(through.Sub(latest).Truncate(s.every))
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
