package machine

import (
	"strings"
	"time"
	_ "time/tzdata" // a coordinator must know every zone that passed the check elsewhere

	cron "github.com/netresearch/go-cron"

	"github.com/stagebell/stagebell/schemas"
)

// Schedule says when runs of a machine start by themselves.
type Schedule struct {
	schemas.Schedule
	ticks cron.Schedule
	zone  *time.Location
}

// As in cron, a day and a weekday that are both given mean either.
const cronSyntax = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom

func (u *unit) schedule(spec *schemas.Schedule) *Schedule {
	if spec == nil || !u.Has(&spec.Cron) {
		return nil
	}
	s := &Schedule{Schedule: *spec}
	var err error
	if s.zone, err = time.LoadLocation(spec.Timezone); err != nil || spec.Timezone == "Local" {
		u.Errorf(&spec.Timezone, "%q is no time zone: write its IANA name, such as Europe/Lisbon", schemas.Cut(spec.Timezone, 60))
		s.zone = time.UTC
	}
	if strings.Contains(spec.Cron, "TZ=") {
		u.Errorf(&spec.Cron, "give the zone as timezone, and not within cron")
	} else if s.ticks, err = cron.MustNewParser(cronSyntax).Parse(spec.Cron); err != nil {
		u.Errorf(&spec.Cron, `this is no cron schedule (%v): write minute, hour, day, month and weekday, such as "30 6 * * MON-FRI"`, err)
	} else if s.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		u.Errorf(&spec.Cron, "no such day ever comes")
	}
	return s
}

// Next is the first tick after a time, or zero if there is none. When the clocks go back, a time of day
// that comes twice ticks once, unless the schedule is for every hour.
func (s *Schedule) Next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	tick := s.ticks.Next(after.In(s.zone))
	if spec, byClock := s.ticks.(*cron.SpecSchedule); byClock && spec.Hour&everyHour != everyHour {
		for repeated(tick) {
			tick = s.ticks.Next(tick)
		}
	}
	return tick
}

func repeated(t time.Time) bool {
	changed, _ := t.ZoneBounds()
	_, before := changed.Add(-time.Second).Zone()
	_, since := t.Zone()
	return !changed.IsZero() && t.Sub(changed) < time.Duration(before-since)*time.Second
}

// Latest is the last tick after one time and up to another, or zero.
func (s *Schedule) Latest(after, through time.Time) (latest time.Time) {
	// Look back a little at first: a tick a second may have been missed for a year.
	for back := time.Minute; latest.IsZero(); back *= 16 {
		from, all := through.Add(-back), back >= through.Sub(after)
		if all {
			from = after
		}
		for tick := s.Next(from); !tick.IsZero() && !tick.After(through); tick = s.Next(tick) {
			latest = tick
		}
		if all {
			break
		}
	}
	return latest
}
