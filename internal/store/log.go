package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
)

// Log is the leader's way to add to the bucket. Whatever queues up while one round is with the server goes out as
// the next.
//
// Once a key has been trimmed away, "expect no key" no longer proves that a run is new. So each round is fenced:
// it is stored only if the bucket ends where the log last saw it end. If it does not, the log goes on only once
// it knows that its coordinator still leads, and so that nobody else can have trimmed anything.
type Log struct {
	store *Store
	tasks *task.Group
	// leads fails unless the seat is still the term's. It asks the server.
	leads func() error
	queue chan *commit

	// last is where the bucket ends, and past foreign it has only the log's own writes. Only the rounds touch them.
	last, foreign uint64
	settled, open atomic.Uint64
	first         atomic.Uint64
	recent        recent
	room          room
	// marked has the trees that were purged lately. A worker's upload that was let in before must not follow the mark,
	// which therefore also waits for those that are uploading.
	marked    *lru.Cache[stored.Tree, struct{}]
	uploading *task.Shares
}

// allUploads is more than one tree ever has under way.
const allUploads = 1 << 30

// commit is some entries that go in one round. The last is stored only if those before it are.
type commit struct {
	writes      []streams.Write
	report      func(error)
	asOf, rests uint64 // as in [Base]
	// since is where the bucket ended before the first try, and unsure is set once one may have landed.
	since  uint64
	unsure bool

	seq  uint64
	err  error
	done chan struct{}
}

func (c *commit) main() *streams.Write { return &c.writes[len(c.writes)-1] }

func (c *commit) finish(seq uint64, err error) {
	c.seq, c.err = seq, err
	close(c.done)
}

// NewLog returns the log of a term that has found the bucket in some state.
func (s *Store) NewLog(tasks *task.Group, bucket streams.State, leads func() error) *Log {
	l := &Log{store: s, tasks: tasks, leads: leads, queue: make(chan *commit, streams.MaxWrites), last: bucket.Last, foreign: bucket.Last}
	l.marked, _ = lru.New[stored.Tree, struct{}](10_000) // it fails only for a size below 1
	l.uploading = task.NewShares(allUploads)
	l.settled.Store(bucket.Last)
	l.open.Store(math.MaxUint64)
	l.first.Store(bucket.First)
	l.recent.grown, l.room.short = make(chan struct{}, 1), make(chan struct{}, 1)
	tasks.Go(l.run)
	return l
}

// Settled is a sequence up to which the bucket is on disk. It is past each commit that has returned, or will be in a moment.
func (l *Log) Settled() uint64 { return l.settled.Load() }

// Known is a sequence up to which the log has no write whose outcome it has yet to find out.
func (l *Log) Known() uint64 { return l.open.Load() }

// First is where the bucket begins, or did a moment ago.
func (l *Log) First() uint64 { return l.first.Load() }

// Trim removes the bucket's entries up to a sequence.
func (l *Log) Trim(ctx context.Context, through uint64) error {
	err := l.store.Runs.Purge(ctx, "", through)
	if err == nil {
		l.first.Store(max(l.First(), through+1))
	}
	return err
}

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

// Commit stores a step's values, and its packed record if the run's newest revision is still base. It returns the
// new one. The outcome is certain: it keeps trying until it has one, or the term ends. Setbacks go to report. Without
// room it fails with [streams.ErrFull].
func (l *Log) Commit(run string, base Base, head stored.Head, record []byte, values []stored.Carried, report func(error)) (uint64, error) {
	s, tree := l.store, stored.Tree{Root: cmp.Or(head.Root, run), Life: head.Life}
	if carries(head, record, values) {
		head.Flags |= stored.Carries
		record = stored.Carry(record, values)
	}
	all := make([]streams.Write, len(values))
	for i, v := range values {
		all[i] = streams.Write{Subject: s.partSubject(tree, v.ID), Data: v.Data}
	}
	small, need := all, needOf(base, head)
	if head.Flags.Has(stored.Carries) {
		small = nil
	}
	w := streams.Write{Subject: topology.Record(s.ns, run), Header: nats.Header{stored.HeadHeader: {head.String()}}, Data: record, Compare: true, Last: base.Seq}
	for len(small) > 0 { // those that one round could not take go ahead
		n := roundOf(small)
		if n == len(small) && n < streams.MaxWrites {
			break
		}
		if _, err := l.writeWithin(&commit{writes: small[:n], report: report}, need); err != nil {
			return 0, err
		}
		small = small[n:]
	}
	if need == purges {
		l.marked.Add(tree, struct{}{})
		if err := l.uploading.Acquire(l.tasks, run, allUploads); err != nil {
			return 0, err
		}
		l.uploading.Release(run, allUploads)
	}
	seq, err := l.writeWithin(&commit{writes: append(small[:len(small):len(small)], w), report: report, asOf: base.AsOf, rests: base.Rests}, need)
	if err == nil {
		s.cacheAll(all)
	} else if need == purges {
		l.marked.Remove(tree)
	}
	return seq, err
}

// CopyRecord writes a run's newest revision again, if that is no later than a sequence. It returns where that was,
// and where the copy is or 0.
func (l *Log) CopyRecord(run string, through uint64) (from, to uint64, err error) {
	m, err := l.store.Runs.Get(l.tasks, streams.Query{LastFor: topology.Record(l.store.ns, run)})
	if err == nil && len(m.Data) > 0 && m.Seq <= through {
		to, err = l.copy(m)
	}
	return m.Seq, to, err
}

// CopyPart writes the part of a small value again that is at a sequence, unless it has a later copy. For a revision,
// it writes the values that it carries.
func (l *Log) CopyPart(seq uint64) error {
	m, err := l.store.Runs.Get(l.tasks, streams.Query{Seq: seq, Fixed: true})
	if err != nil || m.Seq == 0 {
		return err
	}
	if key := l.store.key(m.Subject); strings.Contains(key, ".") {
		err = l.beforeMark(stored.TreeOfPart(key), func() error {
			_, err := l.copy(m)
			return err
		})
	} else {
		err = l.copyCarried(key, m)
	}
	if errors.Is(err, streams.ErrConflict) {
		return nil
	}
	return err
}

// beforeMark makes a write of a tree's, and keeps the mark of its purge back meanwhile. If that has come, it fails
// with [streams.ErrConflict].
func (l *Log) beforeMark(tree stored.Tree, write func() error) error {
	if err := l.uploading.Acquire(l.tasks, tree.Root, 1); err != nil {
		return err
	}
	defer l.uploading.Release(tree.Root, 1)
	if tree.Life != "" && l.marked.Contains(stored.Tree{Root: tree.Root, Life: tree.Life}) {
		return streams.ErrConflict
	}
	return write()
}

func (l *Log) copy(m streams.Message) (uint64, error) {
	header, text := nats.Header{stored.CopyHeader: {originOf(m)}}, m.Header.Get(stored.HeadHeader)
	if head, _ := stored.ParseHead(text); head.Flags.Has(stored.Carries) { // its values are copied apart
		head.Flags &^= stored.Carries
		text = head.String()
		m.Data, _ = stored.Unload(m.Data)
	}
	if text != "" {
		header.Set(stored.HeadHeader, text)
	}
	return l.write(&commit{writes: []streams.Write{{Subject: m.Subject, Header: header, Data: m.Data, Compare: true, Last: m.Seq}}})
}

func (l *Log) write(c *commit) (uint64, error) {
	c.done = make(chan struct{})
	select {
	case l.queue <- c:
	default:
		select {
		case l.queue <- c:
		case <-l.tasks.Done():
		}
	}
	select {
	case <-c.done:
		return c.seq, c.err
	case <-l.tasks.Done():
		return 0, l.tasks.Err()
	}
}

func (l *Log) run() {
	var open []*commit // those that are to be tried again come first
	var writes []streams.Write
	for l.tasks.Err() == nil {
		if len(open) == 0 {
			select {
			case c := <-l.queue:
				open = append(open, c)
			case <-l.tasks.Done():
				return
			}
		}
		n, size := 0, 0
		for writes = writes[:0]; size < streams.MaxWriteBytes; n++ {
			if n == len(open) && len(l.queue) > 0 {
				open = append(open, <-l.queue)
			}
			if n == len(open) || n > 0 && len(writes)+len(open[n].writes) > streams.MaxWrites {
				break
			}
			if c := open[n]; l.overtaken(c) {
				for !l.judgeOne(c) && task.Pause(l.tasks) == nil { // an earlier try may have landed
					continue
				}
				open, n = slices.Delete(open, n, n+1), n-1
				continue
			}
			writes, size = l.fence(writes, open[n]), size+streams.BytesOf(open[n].writes)
		}
		if n == 0 {
			continue
		}
		known := l.last
		for _, c := range open {
			if c.unsure {
				known = min(known, c.since)
			}
		}
		l.open.Store(known)
		began := time.Now()
		again := l.round(open[:n], writes)
		open = append(slices.Delete(open, 0, n), again...) // a write that is refused must not stand before the rest
		clear(writes)
		l.settled.Store(l.last)
		if len(open) == 0 {
			l.open.Store(math.MaxUint64)
			open = l.gather(open, n+len(l.queue), time.Since(began))
		}
	}
}

// gather waits a little for some commits, if they would share a sync. The runs of the last round are likely to be
// back in a moment. If the next went without them, they and the others would take turns for good, at half the rate.
func (l *Log) gather(open []*commit, expected int, took time.Duration) []*commit {
	const most = 3 * time.Millisecond
	if !l.store.Runs.Shares(expected) {
		return open
	}
	patience := time.NewTimer(min(took/2, most))
	defer patience.Stop()
	for len(open) < min(expected, streams.MaxWrites) {
		select {
		case c := <-l.queue:
			open = append(open, c)
		case <-patience.C:
			return open
		}
	}
	return open
}

// overtaken reports whether a commit rests on what another may have changed since.
func (l *Log) overtaken(c *commit) bool { return c.rests != 0 && c.rests <= l.foreign }

// fence adds a commit to a round. The server takes a round one write at a time unless it is large, so each write
// that its own comparison does not make safe is fenced too: one that makes a key, or needs those before it.
func (l *Log) fence(round []streams.Write, c *commit) []streams.Write {
	if !c.unsure {
		c.since = l.last
	}
	for i, w := range c.writes {
		isMain := i == len(c.writes)-1
		w.Fenced, w.After = len(round) == 0 || len(c.writes) > 1 || w.Last == 0, l.last+uint64(len(round))
		w.Fenced = w.Fenced || isMain && c.rests != 0
		if isMain && c.asOf != 0 && c.asOf >= l.foreign {
			w.Fenced, w.Compare = true, false
		}
		round = append(round, w)
	}
	c.asOf = 0 // a second try may follow a first that has landed
	return round
}

// round returns the commits that have no outcome yet.
func (l *Log) round(commits []*commit, writes []streams.Write) (again []*commit) {
	acks := l.store.Runs.Append(l.tasks, writes)
	var doubtful []*commit
	var setback error
	var conflict bool
	for i, ack := range acks {
		if ack.Err == nil {
			l.recent.add(ack.Seq, l.store.key(writes[i].Subject), &writes[i])
		}
		if ack.Err == nil && ack.Seq == l.last+1 {
			l.last++
		} else {
			conflict = conflict || ack.Err == nil || errors.Is(ack.Err, streams.ErrConflict)
		}
	}
	for _, c := range commits {
		own := acks[:len(c.writes)]
		acks = acks[len(own):]
		var cause error
		for _, ack := range own {
			if !errors.Is(ack.Err, streams.ErrSkipped) {
				cause = cmp.Or(cause, ack.Err)
			}
		}
		switch main := own[len(own)-1]; {
		case main.Err == nil:
			c.finish(main.Seq, nil)
		case errors.Is(cause, streams.ErrConflict), cause == nil && c.unsure:
			doubtful = append(doubtful, c)
		case cause == nil:
			again = append(again, c)
		default:
			c.unsure, setback, again = true, cause, append(again, c)
			if c.report != nil && l.tasks.Err() == nil {
				c.report(cause)
			}
		}
	}
	if conflict {
		moved, err := l.findEnd()
		before := len(doubtful)
		if err == nil {
			doubtful = l.judge(doubtful)
		}
		setback = cmp.Or(setback, err)
		if !moved && len(doubtful) == before { // it may have run into a write in flight
			_ = task.Pause(l.tasks) // the loop sees the end of the term
		}
	}
	if setback != nil {
		l.tasks.Setback(setback, "writing to the bucket")
		_ = task.Pause(l.tasks) // as above
	}
	return append(doubtful, again...)
}

// findEnd moves the fence to where the bucket ends, or else ends the term.
func (l *Log) findEnd() (moved bool, err error) {
	last, err := l.store.SyncedEnd(l.tasks)
	if err != nil || last == l.last {
		return false, err
	}
	if err := l.leads(); err != nil {
		return false, err
	}
	l.last, l.foreign = last, last
	return true, nil
}

// judge finishes the commits whose key has moved on, by their own earlier try or not, and returns the rest.
func (l *Log) judge(commits []*commit) []*commit {
	var group errgroup.Group
	group.SetLimit(32)
	for i, c := range commits {
		group.Go(func() error {
			if l.judgeOne(c) {
				commits[i] = nil
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return slices.DeleteFunc(commits, func(c *commit) bool { return c == nil })
}

func (l *Log) judgeOne(c *commit) (finished bool) {
	w, runs := c.main(), l.store.Runs
	if !w.Compare {
		return false
	}
	newest, err := runs.Get(l.tasks, streams.Query{LastFor: w.Subject})
	if err != nil || newest.Seq == w.Last && !l.overtaken(c) {
		return false
	}
	if c.unsure {
		next, err := runs.Get(l.tasks, streams.Query{Seq: max(c.since, w.Last) + 1, NextFor: w.Subject})
		if err != nil {
			return false
		}
		if next.Seq != 0 && bytes.Equal(next.Data, w.Data) {
			c.finish(next.Seq, nil)
			return true
		}
	}
	c.finish(0, streams.ErrConflict)
	return true
}

// SyncedEnd returns the bucket's last sequence, once all up to it is on disk.
func (s *Store) SyncedEnd(ctx context.Context) (uint64, error) {
	state, err := s.Runs.State(ctx)
	if err == nil && state.Messages > 0 {
		_, err = s.Runs.Get(ctx, streams.Query{Seq: state.Last})
	}
	return state.Last, err
}

func (s *Store) key(subject string) string { return subject[len(s.records):] }
