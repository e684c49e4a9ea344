package engine

import (
	"cmp"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// walk visits a run and its descendants, nearest first, until visit returns false. It reports whether
// something is on its way between two of them: a start, a cancellation or a result. Skip, if set, names the runs
// that are not to be read.
func (e *Engine) walk(run *reducer.Run, spend func(int64) error, skip func(run string) bool, visit func(*reducer.Run) (bool, error)) (moving bool, err error) {
	env := e.Env
	env.Spend = spend
	var queue []reducer.Child
	for {
		if more, err := visit(run); !more || err != nil {
			return moving, err
		}
		queue = append(queue, reducer.Children(run.Record)...)
		for run = nil; run == nil; queue = queue[1:] {
			if len(queue) == 0 {
				return moving, nil
			}
			child := queue[0]
			if skip != nil && skip(child.ID) {
				continue
			}
			record, err := e.Record(child.ID)
			if err != nil {
				return moving, err
			}
			if record == nil || record.Parent == nil || record.Status.Ended() {
				moving = true
				continue
			}
			moving = moving || record.Parent.Token != child.Token || child.Stopping && record.Ending == ""
			if run, err = reducer.Read(env, record); err != nil {
				return moving, err
			}
		}
	}
}

// Look says how to view a run.
type Look struct {
	Now schemas.Time
	// Room is about how many bytes of values the view holds. The rest are listed as stored.
	Room int64
	// Served, if set, reports whether an agent has a worker.
	Served func(agent string) bool
	// Delay, if set, returns how many of a run's calls to an agent are held back, and why.
	Delay func(run, agent string) (int, schemas.Delay)
	// Whole reads a tree of any width, for as long as it may prove to be at rest.
	Whole bool
	Spend func(units int64) error
}

const (
	// A view lists what this many descendants wait for, in about this many bytes.
	maxDescendants = 2000
	waitsRoom      = 384 << 10
	// horizon is how soon a timer must be due for its run not to be at rest.
	horizon = time.Minute
)

// View returns a run as its users see it, with what it and its descendants wait for.
func (e *Engine) View(record *stored.Record, look Look) (_ *schemas.Run, err error) {
	defer Contain(&err)
	env := e.Env
	env.Spend = look.Spend
	view, err := reducer.View(record, env.Values(record), look.Room)
	if err != nil || view.Status.Ended() {
		return view, err
	}
	top, err := reducer.Read(env, record)
	if err != nil {
		return nil, err
	}
	t := tally{Look: look, view: view, room: waitsRoom}
	moving, err := e.walk(top, look.Spend, nil, t.add)
	for _, w := range t.correctable { // in the room that is left
		if t.room -= len(schemas.JSON(&w)); t.room >= 0 {
			view.Correctable = append(view.Correctable, w)
		}
	}
	if moving {
		view.Status = schemas.StatusRunning
	}
	if record.Status == schemas.StatusQueued {
		view.Status = record.Status
	}
	if !moving && !t.working && (look.Whole || !view.Partial) && (view.Due == 0 && t.rest != "" || view.Due.Sub(look.Now) > horizon) {
		view.Rest = cmp.Or(t.rest, schemas.RestAsleep)
	}
	return view, err
}

// tally gathers a tree into its view.
type tally struct {
	Look
	view       *schemas.Run
	runs, room int
	working    bool // some call is with an agent that has a worker
	rest       schemas.Rest

	correctable     []schemas.Waiting
	correctableSize int
}

func (t *tally) served(agent string) bool { return t.Served == nil || t.Served(agent) }

func (t *tally) add(run *reducer.Run) (more bool, err error) {
	view := t.view
	if run.Status != schemas.StatusWaiting { // the parent hears of a child's changes a moment later
		view.Status = schemas.StatusRunning
	}
	t.working = t.working || run.Status == schemas.StatusQueued
	if due := run.Due(); due != 0 && (view.Due == 0 || due < view.Due) {
		view.Due = due
	}
	if run.Listens() {
		t.rest = cmp.Or(t.rest, schemas.RestParked)
	}
	for i := range run.Calls {
		switch c := &run.Calls[i]; {
		case c.Child || c.Suspended():
		case t.served(c.Callee):
			t.working = true
		default:
			t.rest = schemas.RestUnserved
		}
	}
	view.Partial = view.Partial || t.runs > maxDescendants
	t.runs++
	if !view.Partial {
		err = t.list(run)
	}
	return !view.Partial || t.Whole && !t.working, err
}

func (t *tally) list(run *reducer.Run) error {
	waits, err := run.Waits()
	for _, w := range waits {
		w.Unserved = w.From == schemas.FromAgent && !t.served(w.Agent)
		if w.From == schemas.FromAgent && t.Delay != nil {
			w.Queued, w.Delay = t.Delay(run.ID, w.Agent)
		}
		t.room -= len(schemas.JSON(&w))
		if t.room < 0 && len(t.view.Waiting) > 0 {
			t.view.Partial = true
			break
		}
		t.view.Waiting = append(t.view.Waiting, w)
	}
	if err != nil || t.correctableSize > t.room {
		return err
	}
	more, err := run.Correctable()
	if more != nil {
		t.correctable, t.correctableSize = append(t.correctable, more...), t.correctableSize+len(schemas.JSON(more))
	}
	return err
}
