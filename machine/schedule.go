package machine

import (
	"strings"
	"time"
	_ "time/tzdata" // a coordinator must know every zone that passed the check elsewhere

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

func (u *unit) schedule(decl *spec.Schedule) *compiled.Schedule {
	if decl == nil || !u.Has(&decl.Cron) {
		return nil
	}
	s := &compiled.Schedule{Schedule: *decl}
	var err error
	s.Zone, err = time.LoadLocation(decl.Timezone)
	if err != nil || decl.Timezone == "Local" {
		u.Errorf(&decl.Timezone, "%q is no time zone: write its IANA name, such as Europe/Lisbon", codec.Cut(decl.Timezone, 60))
		s.Zone = time.UTC
	}
	if interval, isInterval := strings.CutPrefix(strings.TrimSpace(decl.Cron), "@every "); isInterval {
		s.Every = u.interval(decl, strings.TrimSpace(interval))
	} else {
		s.Line = u.cronLine(&decl.Cron)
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
