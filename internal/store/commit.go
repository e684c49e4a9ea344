package store

import (
	"cmp"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
)

// Base is the revision that a commit follows.
type Base struct {
	Seq uint64
	// AsOf, if not 0, is a sequence up to which it is known to be the run's newest. If all since then is the log's own,
	// the fence alone proves that it still is. That spares the server reading a block that has long been cold.
	AsOf uint64
	// Rests, if not 0, is the first sequence that the writer has not seen, and says that the commit rests on other runs'
	// records too. It fails with [streams.ErrConflict] if anyone else has written from there on.
	Rests uint64
}

// Next is a run's next revision.
type Next struct {
	Run    string
	Base   Base
	Head   stored.Head
	Record []byte // packed
	Values []stored.Carried
	// Setback, if set, hears of each try that has failed.
	Setback func(error)
}

// Commit stores a step's values, and its record if the run's newest revision is still the base. Without room it fails with
// [streams.ErrFull]. Unless it fails, it does not wait for the record: done gets the new revision, once, and may block.
// That outcome is certain, since the log keeps trying until it has one, or the term ends.
func (l *Log) Commit(next Next, done func(seq uint64, err error)) error {
	s, head, record := l.store, next.Head, next.Record
	tree, need := stored.Tree{Root: cmp.Or(head.Root, next.Run), Life: head.Life}, needOf(next.Base, head)
	c := &commit{report: next.Setback, asOf: next.Base.AsOf, rests: next.Base.Rests}
	var err error
	if carries(head, record, next.Values) {
		head.Flags |= stored.Carries
		record = stored.Carry(record, next.Values)
	} else if c.writes, err = l.sendAhead(tree, &next, need); err != nil {
		return err
	}
	c.writes = append(c.writes, streams.Write{
		Subject: topology.Record(s.ns, next.Run), Header: nats.Header{stored.HeadHeader: {head.String()}}, Data: record, Compare: true, Last: next.Base.Seq,
	})
	if need == purges {
		l.marked.Add(tree, struct{}{})
		if err := l.uploading.Acquire(l.tasks, next.Run, allUploads); err != nil {
			return err
		}
		l.uploading.Release(next.Run, allUploads)
	}
	size, err := l.awaitRoom(c, need)
	if err != nil {
		l.unmark(tree, need)
		return err
	}
	values := next.Values
	c.finish = func(seq uint64, err error) {
		tell := func() {
			l.room.land(size)
			if err != nil {
				l.unmark(tree, need)
			}
			for i := 0; i < len(values) && err == nil; i++ {
				s.keep(s.partSubject(tree, values[i].ID), values[i].Data)
			}
			done(seq, err)
		}
		if !l.tasks.Go(tell) { // the term is over, and done must still let go of what it holds
			tell()
		}
	}
	l.start(c)
	return nil
}

// sendAhead stores as many values as the record's round could not take, and returns the writes of the rest.
func (l *Log) sendAhead(tree stored.Tree, next *Next, n need) (rest []streams.Write, _ error) {
	for _, v := range next.Values {
		rest = append(rest, streams.Write{Subject: l.store.partSubject(tree, v.ID), Data: v.Data})
	}
	for len(rest) > 0 {
		ahead := roundOf(rest)
		if ahead == len(rest) && ahead < streams.MaxWrites {
			break
		}
		if err := l.writeWithin(&commit{writes: rest[:ahead], report: next.Setback}, n); err != nil {
			return nil, err
		}
		rest = rest[ahead:]
	}
	return rest, nil
}

// unmark follows a commit that has failed.
func (l *Log) unmark(tree stored.Tree, n need) {
	if n == purges {
		l.marked.Remove(tree)
	}
}
