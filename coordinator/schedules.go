package coordinator

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// diary is what the meta bucket holds of one machine's schedule.
type diary struct {
	V int `json:"v"`
	// When is the cron and zone that Tick belongs to.
	When string       `json:"when"`
	Tick schemas.Time `json:"tick"` // the last that has been dealt with
	Run  string       `json:"run,omitempty"`
	// Pending is stored before Run is started, so that no crash loses or doubles it.
	Pending bool `json:"pending,omitempty"`
}

type scheduled struct {
	name     string
	schedule *machine.Schedule
	diary    diary
	revision uint64
	read     bool
}

// keepSchedules starts one run for each tick. Of the ticks that passed while nobody led, it takes the last.
func (l *leader) keepSchedules() {
	const longest = time.Second // definitions and the clock may change meanwhile
	var version uint64
	var all []*scheduled
	for wait := time.Duration(0); l.sleep(wait); {
		wait = longest
		if current := l.catalog.Version(); current != version {
			found, err := l.findSchedules(current)
			if err != nil {
				l.setbacks.Warn().Err(err).Msg("cannot read the schedules")
				continue
			}
			all, version = found, current
		}
		for _, s := range all {
			if err := l.keepSchedule(s); err != nil && l.ctx.Err() == nil {
				l.setbacks.Warn().Err(err).Str("machine", s.name).Msg("cannot keep a schedule; trying again")
				s.read = false
			} else if next := s.schedule.Next(s.diary.Tick.Std()); !next.IsZero() {
				wait = min(wait, next.Sub(l.clock.now().Std()))
			}
		}
	}
}

func (l *leader) findSchedules(version uint64) (all []*scheduled, err error) {
	for _, applied := range l.catalog.List(version) {
		if applied.Scheduled {
			callee, err := l.catalog.Compile(l.ctx, l.catalog.Find(applied.Name, version))
			if err != nil {
				return nil, err
			}
			all = append(all, &scheduled{name: applied.Name, schedule: callee.Machine.Schedule})
		}
	}
	return all, nil
}

func (l *leader) keepSchedule(s *scheduled) error {
	if err := l.readDiary(s); err != nil {
		return err
	}
	now := l.clock.now()
	// A schedule that is new, or is back after a revision without it, owes nothing for the past.
	if when := s.schedule.Cron + " " + s.schedule.Timezone + " " + l.catalog.ScheduledSince(s.name); s.diary.When != when {
		s.diary.When, s.diary.Tick = when, now
		if err := l.writeDiary(s); err != nil {
			return err
		}
	}
	if tick := s.schedule.Latest(s.diary.Tick.Std(), now.Std()); !tick.IsZero() && !s.diary.Pending {
		var last kvcontext.Revision
		var err error
		if s.diary.Run != "" {
			if last, err = l.store.Newest(l.ctx, s.diary.Run); err != nil && !lasting(err) {
				return err
			}
		}
		if s.diary.Tick = schemas.TimeOf(tick); last.Record == nil || last.Record.Status.Ended() {
			s.diary.Run, s.diary.Pending = scheduledID(s.name, tick), true
		} else {
			l.log.Info().Str("machine", s.name).Str("run", s.diary.Run).Msg("skipping a tick, since the last run has not ended")
		}
		if err := l.writeDiary(s); err != nil {
			return err
		}
	}
	if !s.diary.Pending {
		return nil
	}
	refusal, err := l.await(l.ctx, s.diary.Run, letter{message: reducer.Start{Machine: s.name, Life: newLife(), Input: schemas.Value{Inline: s.schedule.Input}}})
	if err != nil {
		return err
	}
	if refusal != nil {
		l.log.Warn().Err(refusal).Str("machine", s.name).Msg("a scheduled run was refused")
	}
	s.diary.Pending = false
	return l.writeDiary(s)
}

func scheduledID(name string, tick time.Time) string {
	suffix := tick.UTC().Format("-20060102T150405Z")
	if strings.Contains(name, ".") || len(name+suffix) > schemas.MaxNameLength {
		sum := sha256.Sum256([]byte(name))
		name = hex.EncodeToString(sum[:8])
	}
	return name + suffix
}

func diaryKey(s *scheduled) string { return "schedule." + subjects.Token(s.name) }

func (l *leader) readDiary(s *scheduled) error {
	if s.read {
		return nil
	}
	s.diary, s.revision = diary{}, 0
	entry, err := l.store.Meta().Get(l.ctx, diaryKey(s))
	if err == nil {
		s.revision = entry.Revision()
		_ = json.Unmarshal(entry.Value(), &s.diary) // what cannot be read is begun anew
	} else if !errors.Is(err, jetstream.ErrKeyNotFound) {
		return err
	}
	s.read = true
	return nil
}

func (l *leader) writeDiary(s *scheduled) (err error) {
	s.diary.V = schemas.Version
	s.revision, err = l.store.PutMeta(l.ctx, diaryKey(s), encodeJSON(&s.diary), s.revision)
	return err
}
