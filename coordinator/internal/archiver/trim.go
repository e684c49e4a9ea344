package archiver

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Trimming goes as a copying collector does. Once most of the bucket is dead, whatever stands in its front is written
// again at its end, and the front is cut off.
const (
	trimTick = 250 * time.Millisecond
	// Entries stay for a while, since runs that have just ended are the ones that get read, and those that have just
	// moved will move again. Under load, that is less.
	stayFor       = 10 * time.Second
	stayUnderLoad = time.Second
	loadBytes     = 32 << 20
	// A pass is always worth it if it frees cheapRatio times what it copies. Otherwise it waits copyTime for each copy.
	cheapRatio = 8
	copyTime   = time.Millisecond
	// The server stores nothing while it trims, so it is given little at a time.
	trimSlice    = 20_000
	copiesAtOnce = 256
)

// front is the state of the trimming.
type front struct {
	urged  chan struct{}
	urgent atomic.Uint64 // the sequence that is to be trimmed past, whatever it costs

	// Only the trimming touches these.
	times    []reached // oldest first
	lastPass time.Time
	measured time.Time
	squeezed uint64 // where the bucket ended after the last pass for which a write has waited
}

// reached is how far the bucket could have been trimmed at some time.
type reached struct {
	at  time.Time
	seq uint64
}

// Urge has the bucket trimmed past a sequence that is in the archive, as soon as that is safe.
func (a *Archiver) Urge(seq uint64) {
	for old := a.front.urgent.Load(); old < seq && !a.front.urgent.CompareAndSwap(old, seq); {
		old = a.front.urgent.Load()
	}
	task.Signal(a.front.urged)
}

func (a *Archiver) keepTrimming() {
	p, f := &a.parts, &a.front
	f.lastPass = time.Now()
	tick := time.NewTicker(trimTick)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-f.urged:
		case <-p.Term.Done():
			return
		}
		short, err := a.measure()
		var through uint64
		if err == nil {
			through, err = a.trimmable(short)
		}
		if err == nil && through >= max(p.Log.First(), 1) {
			if err = a.pass(through); err != nil { // the table has let go of parts that may not have been copied
				p.Term.End(err)
			}
			f.lastPass = time.Now()
			if short {
				f.squeezed = p.Log.Settled()
			}
		}
		p.Term.Setback(err, "trimming the bucket")
	}
}

// measure keeps the log's idea of its room up to date, and reports whether a write has waited for some.
func (a *Archiver) measure() (short bool, err error) {
	p, f := &a.parts, &a.front
	select {
	case <-p.Log.Short():
		short, err = true, a.flush(p.Term, p.Log.Settled(), false)
	default:
	}
	if bucket, archive := p.Log.Limits(); bucket == 0 && archive == 0 && time.Since(f.measured) < stayFor {
		return short, err
	}
	f.measured = time.Now()
	return short, cmp.Or(p.Log.Measure(p.Term), err)
}

// trimmable returns how far the bucket is to be trimmed now, or 0.
func (a *Archiver) trimmable(short bool) (uint64, error) {
	p, f, now := &a.parts, &a.front, time.Now()
	safe := min(p.Store.Index.Place().Through, p.Dealt(), p.Log.Known())
	if urgent := f.urgent.Load(); urgent >= max(p.Log.First(), 1) && urgent <= safe {
		return urgent, nil
	}
	f.times = append(f.times, reached{now, safe})
	for len(f.times) > 1 && now.Sub(f.times[1].at) >= stayFor {
		f.times = f.times[1:]
	}
	ago := func(d time.Duration) (seq uint64) {
		for _, r := range f.times {
			if now.Sub(r.at) >= d {
				seq = min(r.seq, safe)
			}
		}
		return seq
	}
	first, copies := max(p.Log.First(), 1), uint64(p.Table.Kept())
	worth := func(through uint64) bool {
		frees := max(through+1, first+copies) - first - copies
		return frees > cheapRatio*copies || frees > copies && now.Sub(f.lastPass) > time.Duration(copies)*copyTime
	}
	limit, _ := p.Log.Limits()
	if short && safe >= first+copies+copies/cheapRatio && now.Sub(f.lastPass) > time.Duration(copies)*copyTime {
		return safe, nil
	}
	// Even a few dead entries may be what fills it, and then no more would ever come.
	if short && safe > f.squeezed && now.Sub(f.lastPass) > cheapRatio*time.Duration(copies)*copyTime {
		return safe, nil
	}
	if through := ago(stayFor); worth(through) && now.Sub(f.lastPass) >= stayFor {
		return through, nil
	}
	if through := ago(stayUnderLoad); worth(through) && now.Sub(f.lastPass) >= stayUnderLoad {
		state, err := p.Store.Runs.State(p.Term)
		if err != nil || state.Bytes > loadBytes || limit > 0 && int64(state.Bytes) > limit/4 {
			return through, err
		}
	}
	return 0, nil
}

// pass trims the bucket up to a sequence. It fails only if the term must end.
func (a *Archiver) pass(through uint64) error {
	p := &a.parts
	if err := p.Table.Await(p.Term, p.Log.Settled()); err != nil { // so that it has the record of each part
		return err
	}
	if err := p.Recall(through); err != nil {
		return err
	}
	standing, parents := p.Table.Front(through)
	if err := a.keepChildren(parents, through); err != nil {
		return err
	}
	slices.SortFunc(standing, func(a, b live.Standing) int { return cmp.Compare(a.Seq, b.Seq) })
	limit, _ := p.Log.Limits()
	fit := max(store.Spare(limit)/schemas.MaxMessageBytes, 1) // copies, however large
	for to := max(p.Log.First(), 1) - 1; to < through; {
		began := time.Now()
		to = min(to+trimSlice, through)
		if int64(len(standing)) > fit {
			to = min(to, max(standing[fit].Seq-1, standing[0].Seq)) // a record and the values that it carries share a sequence
		}
		n, _ := slices.BinarySearchFunc(standing, to+1, func(s live.Standing, seq uint64) int { return cmp.Compare(s.Seq, seq) })
		if err := each(standing[:n], func(s live.Standing) error { return a.copy(s, through) }); err != nil {
			return err
		}
		if err := a.trim(to); err != nil {
			return err
		}
		standing = standing[n:]
		if limit > 0 {
			_ = p.Log.Measure(p.Term) // else the next slice does it
		}
		if n > copiesAtOnce && a.front.urgent.Load() <= to { // leave most of the time to the runs
			_ = task.Sleep(p.Term, 2*time.Since(began)) // the next request sees the end of the term
		}
	}
	return nil
}

func each[T any](items []T, f func(T) error) error {
	var group errgroup.Group
	group.SetLimit(copiesAtOnce)
	for _, item := range items {
		group.Go(func() error { return f(item) })
	}
	return group.Wait()
}

// keepChildren copies the children that have ended, and whose parents have yet to take their reports.
func (a *Archiver) keepChildren(parents []string, through uint64) error {
	p := &a.parts
	return each(parents, func(parent string) error {
		var children []reducer.Child
		err := p.Term.Persist(p.Term, "reading a parent", func() (err error) {
			known := p.Table.Look(parent)
			revision, held := p.Store.Resting(p.Term, parent, known.Origin, known.Seq)
			if !held {
				revision, err = p.Store.InBucket(p.Term, parent)
			}
			if revision.Record != nil {
				children = reducer.Children(revision.Record)
			}
			return err
		})
		if errors.Is(err, stored.ErrUnreadable) {
			return nil
		}
		for i := 0; i < len(children) && err == nil; i++ {
			if p.Table.Look(children[i].ID).Seq == 0 {
				err = a.copy(live.Standing{Run: children[i].ID}, through)
			}
		}
		return err
	})
}

func (a *Archiver) copy(s live.Standing, through uint64) error {
	p := &a.parts
	if s.Run == "" {
		return p.Term.Persist(p.Term, "copying a value", func() error {
			if !p.Table.Lives(s.Tree) { // a pass may be long, and nothing of a tree may follow its mark
				return nil
			}
			return p.Log.CopyPart(s.Seq)
		})
	}
	// Its actor does it, whose next commit would otherwise conflict, unless that is itself waiting for room.
	const patience = time.Second
	done := make(chan error, 1)
	p.Runs.Post(s.Run, runs.Mail{CopyThrough: through, Done: func(verdict engine.Verdict) { done <- verdict.Reason }})
	select {
	case err := <-done:
		return err
	case <-p.Term.Done():
		return p.Term.Err()
	case <-time.After(patience):
	}
	return p.Term.Persist(p.Term, "copying a record", func() error {
		_, _, err := p.Log.CopyRecord(s.Run, through)
		return err
	})
}

// trim waits for any backup.
func (a *Archiver) trim(through uint64) error {
	p := &a.parts
	for p.Term.Seated() {
		err := p.Upkeep.Trim(p.Term, through, func() error {
			if !p.Term.Seated() {
				return election.ErrDeposed
			}
			return p.Log.Trim(p.Term, through)
		})
		if err == nil {
			return nil
		}
		a.setback(err, "trimming the bucket")
		if err := task.Sleep(p.Term, trimTick); err != nil {
			return err
		}
	}
	return election.ErrDeposed
}
