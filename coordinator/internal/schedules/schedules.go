// Package schedules starts one run for each tick of a machine's schedule. Of the ticks that passed while
// nobody led, it takes the last.
package schedules

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Schedules is one term's.
type Schedules struct {
	Tasks     *task.Group
	Clock     *clock.Clock
	Store     *store.Store
	Catalog   *catalog.Catalog
	Admission *admission.Admission
}

// progress is what the meta bucket holds of one machine's schedule.
type progress struct {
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
	schedule *compiled.Schedule
	progress progress
	revision uint64
	known    bool
}

// Run returns when the term ends.
func (k *Schedules) Run() {
	const longest = time.Second // definitions and the clock may change meanwhile
	var version uint64
	var all []*scheduled
	for wait := time.Duration(0); task.Sleep(k.Tasks, wait) == nil; {
		wait = longest
		if current := k.Catalog.Version(); current != version {
			found, err := k.find(current)
			if err != nil {
				k.Tasks.Setbacks.Warn().Err(err).Msg("cannot read the schedules")
				continue
			}
			all, version = found, current
		}
		for _, s := range all {
			if err := k.keep(s); err != nil && k.Tasks.Err() == nil {
				k.Tasks.Setbacks.Warn().Err(err).Str("machine", s.name).Msg("cannot keep a schedule; trying again")
				s.known = false
			} else if next := s.schedule.Next(s.progress.Tick.Std()); !next.IsZero() {
				wait = min(wait, next.Sub(k.Clock.Now().Std()))
			}
		}
	}
}

func (k *Schedules) find(version uint64) (all []*scheduled, err error) {
	for _, applied := range k.Catalog.List(version) {
		if applied.Scheduled {
			callee, err := k.Catalog.Callee(k.Tasks, applied.Name, version)
			if err != nil {
				return nil, err
			}
			all = append(all, &scheduled{name: applied.Name, schedule: callee.Machine.Schedule})
		}
	}
	return all, nil
}

func (k *Schedules) keep(s *scheduled) error {
	if err := k.read(s); err != nil {
		return err
	}
	now := k.Clock.Now()
	// A schedule that is new, or is back after a revision without it, owes nothing for the past.
	if when := s.schedule.Cron + " " + s.schedule.Timezone + " " + k.Catalog.ScheduledSince(s.name); s.progress.When != when {
		s.progress.When, s.progress.Tick = when, now
		if err := k.write(s); err != nil {
			return err
		}
	}
	if tick := s.schedule.Latest(s.progress.Tick.Std(), now.Std()); !tick.IsZero() && !s.progress.Pending {
		var last store.Revision
		var err error
		if s.progress.Run != "" {
			if last, err = k.Store.InBucket(k.Tasks, s.progress.Run); err != nil && !task.Lasting(err) {
				return err
			}
		}
		s.progress.Tick = schemas.TimeOf(tick)
		if last.Record == nil || last.Record.Status.Ended() {
			s.progress.Run, s.progress.Pending = scheduledID(s.name, tick), true
		} else {
			k.Tasks.Log.Info().Str("machine", s.name).Str("run", s.progress.Run).Msg("skipping a tick, since the last run has not ended")
		}
		if err := k.write(s); err != nil {
			return err
		}
	}
	if !s.progress.Pending {
		return nil
	}
	if err := k.start(s); err != nil {
		return err
	}
	s.progress.Pending = false
	return k.write(s)
}

// start returns once the pending run has its verdict. It fails only if the term ends.
func (k *Schedules) start(s *scheduled) error {
	start := reducer.Start{Machine: s.name, Input: schemas.Value{Inline: s.schedule.Input}}
	verdicts := make(chan engine.Verdict, 1)
	k.Admission.Tend("schedules", s.progress.Run, engine.Input{Message: start}, func(verdict engine.Verdict) { verdicts <- verdict })
	select {
	case verdict := <-verdicts:
		if verdict.Outcome != reducer.Taken {
			k.Tasks.Log.Warn().Err(verdict.Reason).Str("machine", s.name).Msg("a scheduled run was refused")
		}
		return nil
	case <-k.Tasks.Done():
		return k.Tasks.Err()
	}
}

func scheduledID(name string, tick time.Time) string {
	suffix := tick.UTC().Format("-20060102T150405Z")
	if strings.Contains(name, ".") || len(name+suffix) > schemas.MaxNameLength {
		sum := sha256.Sum256([]byte(name))
		name = hex.EncodeToString(sum[:8])
	}
	return name + suffix
}

func progressKey(s *scheduled) string { return "schedule." + naming.Escape(s.name) }

func (k *Schedules) read(s *scheduled) error {
	if s.known {
		return nil
	}
	value, revision, err := k.Store.GetMeta(k.Tasks, progressKey(s))
	if err != nil {
		return err
	}
	s.progress, s.revision = progress{}, revision
	_ = json.Unmarshal(value, &s.progress) // what cannot be read is begun anew
	s.known = true
	return nil
}

func (k *Schedules) write(s *scheduled) (err error) {
	s.progress.V = schemas.Version
	s.revision, err = k.Store.PutMeta(k.Tasks, progressKey(s), []byte(schemas.JSON(&s.progress)), s.revision)
	return err
}
