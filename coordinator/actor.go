package coordinator

import (
	"container/list"
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// actor is the one place where a run's record changes: fold the letters, commit, wait for the watch,
// dispatch, reply.
type actor struct {
	*leader
	id string
	// The runs' lock guards mail and place.
	mail  []letter
	place *list.Element

	loaded bool
	record *schemas.Record // nil if there is no such run
	seq    uint64
	bytes  int
	env    *environment
	meter  meter
	change observe.Change // of the revision that is being made
	// done is how far the record's effects have been carried out, and confirmed is the last attempt whose
	// summon the queue is known to have taken.
	done      reducer.Progress
	confirmed int
}

// errUnsure asks for the letters to be tried again on a record that is known to be the newest.
var errUnsure = errors.New("the record may be stale")

// serve deals with letters, and reports whether the term goes on.
func (a *actor) serve(letters []letter) bool {
	refusals := make([]error, len(letters))
	reload := slices.ContainsFunc(letters, func(item letter) bool { return item.reload })
	for again := true; again; {
		err := a.revise(letters, refusals, reload)
		if a.ctx.Err() != nil {
			return false
		}
		if err == nil {
			break
		}
		a.loaded, a.record, reload = false, nil, true
		switch {
		case errors.Is(err, kvcontext.ErrConflict):
		case lasting(err):
			a.setbacks.Error().Err(err).Str("run", a.id).Msg("cannot move a run")
			for i := range refusals {
				refusals[i] = err
			}
			again = false
		case !errors.Is(err, errUnsure):
			a.setback(err)
			_ = kvcontext.Pause(a.ctx) // the next round sees the end of the term
		}
	}
	for i, item := range letters {
		if item.done != nil {
			item.done(a, refusals[i])
		}
	}
	if a.record != nil && a.record.Status.Ended() {
		a.waiters.finish(a)
		if a.record.Purging {
			a.startPurge(a.id)
		}
	}
	return true
}

func (a *actor) setback(err error) {
	a.setbacks.Warn().Err(err).Str("run", a.id).Msg("the store failed; trying again")
}

// revise makes one revision of the letters.
func (a *actor) revise(letters []letter, refusals []error, reload bool) (err error) {
	defer a.contain(&err)
	a.meter = meter{turns: &a.turns, ctx: a.ctx, aside: func() {
		for _, item := range letters {
			if item.aside != nil {
				item.aside()
			}
		}
	}}
	defer func() {
		a.meter.stop()
		a.meter.aside = nil // or a cached actor would keep the letters
	}()
	fresh := reload || !a.loaded && !a.index.Lacks(a.id)
	if fresh {
		if err := a.load(); err != nil {
			return err
		}
	}
	a.loaded = true
	record, changes, err := a.fold(letters, refusals)
	if errors.Is(err, reducer.ErrTooLarge) || errors.Is(err, errPanic) {
		record, changes, err = a.giveUp(err, refusals)
	}
	if err != nil {
		return err
	}
	if changes.Record == nil {
		// No compare-and-set has vouched for the record, and a refusal must not rest on a stale one.
		if !fresh && errors.Join(refusals...) != nil {
			return errUnsure
		}
	} else if err := a.commit(record, changes); err != nil {
		return err
	}
	if a.record != nil {
		a.dispatch(letters, changes.Events)
	}
	return nil
}

func (a *actor) load() error {
	revision, err := a.store.Newest(a.ctx, a.id)
	if err != nil {
		return err
	}
	a.record, a.seq, a.bytes = revision.Record, revision.Seq, revision.Bytes
	if a.record == nil {
		a.index.Remove(a.id)
		return nil
	}
	if a.env, err = a.environment(a.ctx, a.record); err != nil {
		return err
	}
	// Whoever committed it dispatches it. If that was cut short, recovery asks for a resend.
	a.done, a.confirmed = reducer.ProgressOf(a.record), 0
	a.index.Update(a.id, a.seq, a.env.head(a.record))
	return nil
}

// fold applies the letters to the record in place.
func (a *actor) fold(letters []letter, refusals []error) (record *schemas.Record, changes reducer.Changes, err error) {
	defer a.contain(&err)
	if record = a.record; record == nil {
		if record, err = a.blank(letters[0].message); record == nil {
			for i := range refusals {
				refusals[i] = reducer.ErrNoRun
			}
			if lasting(err) {
				refusals[0], err = err, nil
			}
			return nil, changes, err
		}
	}
	a.env.fault = nil
	a.change.Begin(record)
	revision, now := reducer.Open(a.meter.on(a.env), record), a.clock.now()
	for i, item := range letters {
		if refusals[i] = nil; item.gate != nil && a.record != nil {
			refusals[i] = item.gate(a)
		}
		if refusals[i] == nil {
			refusals[i] = a.apply(revision, now, item.message)
		}
	}
	changes, err = revision.Close()
	if err = errors.Join(err, a.env.fault); err == nil && (record.Catalog != a.env.catalog || record.Outer != a.env.outer) {
		a.env, err = a.environment(a.ctx, record) // it has been migrated, or has just begun
	}
	return record, changes, err
}

// blank returns the record that a start would fill in, or nil for a message that makes no run.
func (a *actor) blank(m reducer.Message) (record *schemas.Record, err error) {
	if record = reducer.Seed(a.id, m); record == nil {
		return nil, nil
	}
	if a.env, err = a.environment(a.ctx, record); err != nil {
		return nil, err
	}
	a.done, a.confirmed = reducer.Progress{Status: schemas.StatusRunning}, 0
	return record, nil
}

// giveUp fails a run whose next revision cannot be made, and refuses the letters that led to it.
func (a *actor) giveUp(cause error, refusals []error) (*schemas.Record, reducer.Changes, error) {
	if err := a.load(); err != nil {
		return nil, reducer.Changes{}, err
	}
	record, changes, err := a.fold([]letter{{message: reducer.Fail{Cause: cause}}}, make([]error, 1))
	if errors.Is(err, reducer.ErrTooLarge) || errors.Is(err, errPanic) {
		return nil, changes, fmt.Errorf("run %s: %w: %w", a.id, kvcontext.ErrUnreadable, cause)
	}
	for i := range refusals {
		refusals[i] = cause
	}
	return record, changes, err
}

// commit returns once the revision is on disk and the watch has delivered it.
func (a *actor) commit(record *schemas.Record, changes reducer.Changes) (err error) {
	// The turn is kept over a sync only for values that are large.
	size := 0
	for _, data := range changes.Values {
		size += len(data)
	}
	if size <= quickWork {
		a.meter.stop()
	}
	if err := a.store.PutValues(a.ctx, record.Root(), changes.Values); err != nil {
		return err
	}
	clear(changes.Values)
	a.meter.stop()
	head := a.env.head(record)
	head.Writer = a.term
	if slices.ContainsFunc(changes.Events, announced) {
		head.Flags |= kvcontext.Announces
	}
	if a.seq, err = a.store.Commit(a.ctx, a.id, a.seq, head, changes.Record, a.setback); err != nil {
		return err
	}
	a.record, a.bytes = record, len(changes.Record)
	a.report(changes.Events)
	return a.watch.await(a.ctx, a.seq)
}
