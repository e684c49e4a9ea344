package runs

import (
	"slices"

	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
)

// load finds the run's record by the cheapest way, or with reload, by the surest. It reports whether the server has
// vouched for it. If not, the commit's comparison will.
func (a *actor) load(mail []Mail, reload bool) (fresh bool, err error) {
	p, id := a.parts, a.run.ID
	watched := p.Table.Watched()
	known := p.Table.Look(id)
	revision, found := store.Revision{}, false
	if !reload {
		if revision, found, err = a.guess(known, mail); err != nil {
			return false, err
		}
	}
	switch {
	case found && known.Seq != 0:
		a.asOf = watched
	case found:
	case !known.Joined && isForLiveChild(mail[0].Message):
		revision, err = p.Store.InBucket(p.Term, id)
	default:
		revision, err = p.Store.Newest(p.Term, id)
	}
	if err != nil {
		return false, err
	}
	record := revision.Record
	a.run, a.seq = engine.Loaded(id, record, revision.Packed), revision.Base
	if found {
		return false, nil
	}
	if record == nil {
		p.Table.Gone(id, a.seq)
		return true, nil
	}
	if record.Catalog == 0 { // another program has written it
		if record.Catalog, err = p.Catalog.Pin(p.Term, record.Machine); err != nil {
			return false, err
		}
	}
	reading, err := reducer.Read(p.Engine.Env, record)
	if err != nil {
		return false, err
	}
	head := engine.HeadOf(reading)
	if a.seq != 0 {
		p.Table.Update(id, a.seq, a.seq, head)
	}
	// The scan has each busy run recovered, but misses one that has moved before it came by.
	if !known.Complete && head.Busy() && !slices.ContainsFunc(mail, repeats) {
		p.Admission.Recover(false, id)
	}
	return true, nil
}

// guess answers from the table and the index, if they can.
func (a *actor) guess(known live.Known, mail []Mail) (_ store.Revision, found bool, err error) {
	p, id := a.parts, a.run.ID
	if !known.Lacks || !known.Joined {
		revision, held := p.Store.Resting(p.Term, id, known.Origin, known.Seq)
		return revision, held && revision.Record.Catalog != 0, nil
	}
	row, err := p.Store.Index.Find(p.Term, id)
	if row == nil {
		return store.Revision{}, true, err
	}
	// Retention needs no more of a record than the index has.
	if purge, _ := mail[0].Message.(reducer.Purge); !purge.Expired || row.Expires == 0 || row.Expires > p.Clock.Now() {
		return store.Revision{}, false, nil
	}
	record := &stored.Record{
		V: stored.Format, ID: id, Machine: row.Machine, Life: row.Life, Catalog: row.Catalog, Status: row.Status,
		Started: row.Started, Updated: row.Updated,
	}
	if row.Seq < p.Log.First() {
		row.Seq = 0
	}
	return store.Revision{Base: row.Seq, Record: record}, true, nil
}

// isForLiveChild is true of a parent's post to a child that is in the bucket or nowhere, since a child stays there
// for as long as its parent waits on it. So live trees grow while the index is being built.
func isForLiveChild(m reducer.Message) bool {
	start, _ := reducer.StartIn(m)
	return start.Parent != nil && !start.Resume
}

// copy writes the run's newest revision again as it is, if that is no later than a sequence.
func (a *actor) copy(through uint64) error {
	p := a.parts
	if known := p.Table.Look(a.run.ID); known.Seq > through {
		return nil
	}
	from, to, err := p.Log.CopyRecord(a.run.ID, through)
	if err == nil && to != 0 && a.loaded && a.seq == from {
		a.seq = to
	}
	return err
}
