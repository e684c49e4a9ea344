package follow

import (
	"container/heap"
	"context"
	"errors"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// step is what a follower needs of a revision.
type step struct {
	seq     uint64
	tree    stored.Tree
	events  []schemas.Event
	status  schemas.Status
	output  *schemas.Value
	private map[string]bool // the calls that it has sent and that write a private field, if the reader may not see those
}

func (f *follower) stepOf(ctx context.Context, revision store.Revision) (s step, err error) {
	record := revision.Record
	s = step{seq: revision.Seq, tree: stored.TreeOf(record), status: record.Status}
	if record.Status == schemas.StatusCompleted && (!f.Outsider || !record.PrivateOutput) {
		s.output = record.Output
	}
	if s.events, err = reducer.Events(record, f.hub.Store.Loader(ctx, s.tree)); err != nil || !f.Outsider {
		return s, err
	}
	run, err := reducer.Read(f.hub.Engine(ctx).Env, record)
	if errors.Is(err, reducer.ErrNoMachine) {
		return s, task.Final(err)
	} else if err != nil {
		return s, err
	}
	s.private = map[string]bool{}
	for i, e := range s.events {
		run.Cover(&s.events[i])
		if e.Type == schemas.EventDelegate && run.WritesPrivate(e.Call) {
			s.private[e.Call] = true
		}
	}
	return s, nil
}

// readOne deals with a revision that the hub has told of.
func (f *follower) readOne(ctx context.Context, told revision) error {
	r := f.runs[told.run]
	if r == nil || told.seq <= r.read {
		return nil
	}
	var s step
	err := f.hub.read(ctx, func(ctx context.Context) error {
		revision, err := f.hub.Store.At(ctx, r.id, told.seq)
		if revision.Record != nil && f.isOfTree(revision.Record) {
			s, err = f.stepOf(ctx, revision)
		} else if errors.Is(err, stored.ErrUnreadable) {
			return nil
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case s.seq == 0: // it has been archived since, or is the mark of a purge
		return f.catchUp(ctx)
	}
	return f.take(ctx, r, &s)
}

func (f *follower) isOfTree(record *stored.Record) bool {
	return record.ID != f.top.id || record.Started == f.started // a child's id is never used again
}

var errVanished = errors.New("the run was purged while it was being read")

// catchUp deals with all that the store has of the tree by now.
func (f *follower) catchUp(ctx context.Context) error {
	var bucket streams.State
	var newest store.Revision
	err := f.hub.read(ctx, func(ctx context.Context) (err error) {
		if bucket, err = f.hub.Store.Runs.State(ctx); err == nil {
			newest, err = f.hub.Store.Newest(ctx, f.top.id)
		}
		return err
	})
	if err != nil {
		return err
	}
	if newest.Record == nil || !f.isOfTree(newest.Record) {
		return engine.NoSuchRun(f.top.id)
	}
	if err := f.enter(epochOf(bucket.Created, f.started), bucket.Last); err != nil {
		return err
	}
	if f.top.read == 0 && f.Now {
		err = f.joinNow(ctx, newest)
	} else if f.top.read == 0 && f.After != (Place{}) {
		err = f.skipAhead(ctx)
	}
	if err != nil {
		return err
	}
	m := &merge{f: f, through: bucket.Last, topThrough: min(bucket.Last, newest.Seq)}
	f.merging = true
	for _, r := range f.runs {
		f.found = append(f.found, r)
	}
	if err := m.run(ctx); err != nil {
		return err
	}
	if newest.Record.Status.Ended() && newest.Seq <= bucket.Last && !f.status.Ended() {
		return errVanished // a follower of a child would hear nothing of the mark
	}
	f.merging = false
	for _, r := range f.runs {
		if err := f.listen(r); err != nil {
			return err
		}
	}
	return nil
}

// skipAhead spares a reader that resumes the revisions before its place, if they have nothing more to tell.
func (f *follower) skipAhead(ctx context.Context) error {
	var enough bool
	err := f.hub.read(ctx, func(ctx context.Context) error {
		for revision, err := range f.hub.Store.Revisions(ctx, f.top.id, f.After.Revision, f.After.Revision) {
			if err != nil || !f.isOfTree(revision.Record) {
				return err
			}
			s, err := f.stepOf(ctx, revision)
			enough = f.After.Item >= len(s.events) && namesAllItsWork(revision.Record, s.events)
			return err
		}
		return nil
	})
	if err == nil && enough {
		f.top.read = f.After.Revision - 1
	}
	return err
}

// namesAllItsWork reports whether a revision's own events name each call and child that may yet be heard from.
func namesAllItsWork(record *stored.Record, events []schemas.Event) bool {
	sent := 0
	for _, e := range events {
		if e.Type == schemas.EventDelegate && reducer.OpenCall(record, e.Call) != nil {
			sent++
		}
	}
	return sent == len(record.Calls) && len(record.Stopping)+len(record.Holding)+record.Unfinished.Count == 0
}

// merge puts the revisions of a tree's runs in the bucket's order. It is a heap of the runs that have some left. A
// child's come after the one that names it, so it is early enough to read them then.
type merge struct {
	f                   *follower
	through, topThrough uint64
	runs                []*pending
}

type pending struct {
	*run
	steps []step
	more  bool
}

// The merge reads ahead less of each run, the more runs it has.
const aheadInAll, leastAhead, mostAhead = 16 << 10, 4, 500

func (m *merge) run(ctx context.Context) error {
	for f := m.f; ; {
		for ; len(f.found) > 0; f.found = f.found[1:] {
			if err := m.add(ctx, f.found[0]); err != nil {
				return err
			}
		}
		if len(m.runs) == 0 {
			f.found = nil
			return nil
		}
		first := m.runs[0]
		if err := f.take(ctx, first.run, &first.steps[0]); err != nil {
			return err
		}
		first.steps = first.steps[1:]
		if len(first.steps) > 0 {
			heap.Fix(m, 0)
			continue
		}
		heap.Pop(m)
		if first.more {
			f.found = append(f.found, first.run)
		}
	}
}

func (m *merge) add(ctx context.Context, r *run) error {
	f, to, p := m.f, m.through, &pending{run: r}
	if r == f.top {
		to = m.topThrough
	}
	if r.read >= to {
		return nil
	}
	ahead := min(max(aheadInAll/(len(m.runs)+1), leastAhead), mostAhead)
	err := f.hub.read(ctx, func(ctx context.Context) error {
		p.steps = nil
		for revision, err := range f.hub.Store.Revisions(ctx, r.id, r.read+1, to) {
			if err != nil {
				return err
			}
			if !f.isOfTree(revision.Record) {
				continue
			}
			s, err := f.stepOf(ctx, revision)
			if err != nil {
				return err
			}
			if p.steps = append(p.steps, s); len(p.steps) == ahead {
				p.more = true
				break
			}
		}
		return nil
	})
	if err == nil && len(p.steps) > 0 {
		heap.Push(m, p)
	}
	return err
}

func (m *merge) Len() int           { return len(m.runs) }
func (m *merge) Less(i, j int) bool { return m.runs[i].steps[0].seq < m.runs[j].steps[0].seq }
func (m *merge) Swap(i, j int)      { m.runs[i], m.runs[j] = m.runs[j], m.runs[i] }
func (m *merge) Push(p any)         { m.runs = append(m.runs, p.(*pending)) }

func (m *merge) Pop() any {
	last := m.runs[len(m.runs)-1]
	m.runs = m.runs[:len(m.runs)-1]
	return last
}
