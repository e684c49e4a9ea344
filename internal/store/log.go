package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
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
	// finish gets the outcome, once, or else the end of the term. While the term lasts, it must not block.
	finish func(seq uint64, err error)
}

func (c *commit) main() *streams.Write { return &c.writes[len(c.writes)-1] }

// NewLog returns the log of a term that has found the bucket in some state.
func (s *Store) NewLog(tasks *task.Group, bucket streams.State, leads func() error) *Log {
	l := &Log{store: s, tasks: tasks, leads: leads, queue: make(chan *commit, streams.MaxWrites), last: bucket.Last, foreign: bucket.Last}
	l.marked, _ = lru.New[stored.Tree, struct{}](10_000) // it fails only for a size below 1
	l.uploading = task.NewShares(allUploads)
	l.settled.Store(bucket.Last)
	l.open.Store(math.MaxUint64)
	l.first.Store(bucket.First)
	l.recent.grown, l.room.short = make(chan struct{}, 1), make(chan struct{}, 1)
	tasks.Go(func() { l.abandon(l.run()...) })
	return l
}

// Settled is a sequence up to which the bucket is on disk. It is past each commit that has its outcome, or will be in a moment.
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

// start puts a commit in the queue.
func (l *Log) start(c *commit) {
	select {
	case l.queue <- c:
	default:
		select {
		case l.queue <- c:
		case <-l.tasks.Done():
			l.abandon(c)
		}
	}
	if l.tasks.Err() != nil { // the rounds may have ended before it came
		l.abandon()
	}
}

// abandon finishes some commits and all that are in the queue, once the term has ended.
func (l *Log) abandon(commits ...*commit) {
	for _, c := range commits {
		c.finish(0, l.tasks.Err())
	}
	for {
		select {
		case c := <-l.queue:
			c.finish(0, l.tasks.Err())
		default:
			return
		}
	}
}

// write starts a commit, and waits for its outcome.
func (l *Log) write(c *commit) (seq uint64, err error) {
	done := make(chan struct{})
	c.finish = func(at uint64, failure error) {
		seq, err = at, failure
		close(done)
	}
	l.start(c)
	<-done
	return seq, err
}

// run sends rounds until the term ends, and returns the commits that it has taken and not finished.
func (l *Log) run() (open []*commit) {
	var writes []streams.Write
	for l.tasks.Err() == nil {
		if len(open) == 0 {
			select {
			case c := <-l.queue:
				open = append(open, c)
			case <-l.tasks.Done():
				return nil
			}
		}
		n, size := 0, 0
		for writes = writes[:0]; size < streams.MaxWriteBytes; n++ {
			if n == len(open) {
				select {
				case c := <-l.queue:
					open = append(open, c)
				default:
				}
			}
			if n == len(open) || n > 0 && len(writes)+len(open[n].writes) > streams.MaxWrites {
				break
			}
			if c := open[n]; l.overtaken(c) {
				for !l.judgeOne(c) { // an earlier try may have landed
					if task.Pause(l.tasks) != nil {
						return open
					}
				}
				open, n = slices.Delete(open, n, n+1), n-1
				continue
			}
			writes, size = l.fence(writes, open[n]), size+streams.BytesOf(open[n].writes)
		}
		if n == 0 {
			l.open.Store(math.MaxUint64)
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
			open = l.linger(open, n+len(l.queue), time.Since(began))
		}
	}
	return open
}

// linger waits a little for some commits, if they would share a sync. The runs of the last round are likely to be
// back in a moment. If the next went without them, they and the others would take turns for good, at half the rate.
func (l *Log) linger(open []*commit, expected int, took time.Duration) []*commit {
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
