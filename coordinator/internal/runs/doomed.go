package runs

import (
	"errors"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// doomed is for [engine.Moment]. It is never true in a tree that began in format 1, whose compensations are not marked as such.
func (a *actor) doomed(inputs []engine.Input) (bool, error) {
	p := a.parts
	parent, life, seq := a.caller(inputs)
	if parent == nil || parent.Undo || life == "" {
		return false, nil
	}
	if err := a.learnLineage(parent.Run); err != nil || !p.Table.Doomed(parent.Run, seq) {
		return false, err
	}
	// The table may have that from a revision which is not synced. Once the server has answered, it is.
	_, err := p.Store.InBucket(p.Term, a.run.ID)
	return err == nil, err
}

// caller returns the call that the run answers or is about to, and a revision in which that was under way.
func (a *actor) caller(inputs []engine.Input) (_ *stored.Parent, life string, seq uint64) {
	if r := a.run.Record; r != nil && r.Ending == "" {
		return r.Parent, r.Life, a.seq
	}
	for _, in := range inputs {
		if start, isStart := in.Message.(reducer.Start); isStart && start.Parent != nil {
			return start.Parent, start.Life, max(a.seq, in.Asked)
		}
	}
	return nil, "", 0
}

// learnLineage has the table know a run and its ancestors as they are. It may not if the term has just begun, or if
// another program has written one of them.
func (a *actor) learnLineage(run string) error {
	p := a.parts
	if p.Table.Watched() < p.Began {
		if err := p.Table.Await(p.Term, p.Began); err != nil {
			return err
		}
	}
	for range schemas.MaxNesting {
		ancestors, whole := p.Table.Lineage(run)
		if whole {
			break
		}
		if len(ancestors) > 0 {
			run = ancestors[len(ancestors)-1]
		}
		revision, err := p.Store.InBucket(p.Term, run)
		if errors.Is(err, stored.ErrUnreadable) {
			break
		}
		if revision.Record == nil {
			return err
		}
		reading, err := reducer.Read(p.Engine.Env, revision.Record)
		if err != nil {
			return err
		}
		p.Table.Update(run, revision.Seq, revision.Seq, engine.HeadOf(reading))
	}
	return nil
}

// outlived is true of a parent's post that has been held up until its tree has ended. The child may have been purged
// since, and must not be made again.
func (a *actor) outlived(m reducer.Message) bool {
	start, _ := reducer.StartIn(m)
	if start.Parent == nil {
		return false
	}
	// A tree may end, and be purged, before a new leader has scanned the others.
	table := a.parts.Table
	caughtUp := table.Watched() >= a.parts.Began
	if root := table.Look(start.Parent.Root); !root.Complete && (!root.Has || !caughtUp) {
		return false
	}
	return !table.Lives(&stored.Tree{Root: start.Parent.Root, Life: start.Life})
}
