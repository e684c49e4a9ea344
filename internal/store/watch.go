package store

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
)

// Seen is a revision as a watch sees it. It may not be synced yet: act on it only after its commit is
// acknowledged, or after reading it.
type Seen struct {
	Run string // empty if the key is no run id
	// Part is the tree of a small value, if the key is that of one.
	Part stored.Tree
	// Origin is where the entry was first written: before Seq for a copy, and else Seq.
	Seq, Origin uint64
	Head        stored.Head
	Headed      bool // else it was written by some other program
}

const (
	// quietCheck is how soon the watch looks for commits of its own that it has not been told of, and
	// quietAsk how soon for anyone's.
	quietCheck = 250 * time.Millisecond
	quietAsk   = time.Second
)

// Watcher is told of each revision before the term is. It must not wait.
type Watcher interface {
	// Begin says that a watch begins, perhaps past revisions that nobody has told of.
	Begin() (end func())
	See(Seen)
	// Doubt says that the watch passes over revisions which have been trimmed: only the leader's own holds that up.
	Doubt()
}

// Watch is [Store.Watch] until the term ends. It is quicker to find commits of its own that it has not been told of.
func (l *Log) Watch(next uint64, see func(Seen)) error {
	also := l.store.Watcher
	if also == nil {
		return l.store.watch(l.tasks, next, l, see)
	}
	defer also.Begin()()
	return l.store.watch(l.tasks, next, l, func(seen Seen) {
		also.See(seen)
		see(seen)
	})
}

// Watch calls see for every revision from a sequence on, in order and once each, until ctx ends.
//
// The stream tells of each revision's headers as it stores it, and whatever does not arrive that way is read.
func (s *Store) Watch(ctx context.Context, next uint64, see func(Seen)) error {
	return s.watch(ctx, next, nil, see)
}

// watch takes the log of a leader, and nil from anyone else.
func (s *Store) watch(ctx context.Context, next uint64, own *Log, see func(Seen)) error {
	listen, stop, err := s.Runs.Listen(own != nil)
	if err != nil {
		return err
	}
	defer stop()
	skipTo := func(seq uint64) {
		if seq > next && s.Watcher != nil {
			s.Watcher.Doubt()
		}
		next = max(next, seq)
	}
	catchUp := func(to uint64) {
		if to < next {
			return
		}
		err := streams.Through(ctx, s.Runs, streams.Cursor{From: next, HeadersOnly: true}, to, func(m *streams.Message) bool {
			skipTo(m.Seq)
			see(s.seen(m))
			next = m.Seq + 1
			return true
		})
		if err == nil { // else ctx has ended
			skipTo(to + 1)
		}
	}
	var asked time.Time
	ask := func() {
		if state, err := s.Runs.State(ctx); err == nil {
			catchUp(state.Last)
		}
		asked = time.Now()
	}
	ask()
	check := time.NewTicker(quietCheck)
	defer check.Stop()
	for checked := next; ctx.Err() == nil; {
		m := listen(ctx, check.C)
		switch {
		case m != nil:
			if m.Seq > next {
				catchUp(m.Seq - 1)
			}
			if m.Seq == next {
				see(s.seen(m))
				next++
			}
			continue
		case checked != next:
		case own != nil && own.Settled() >= next:
			catchUp(own.Settled())
		case time.Since(asked) > quietAsk:
			ask()
		}
		checked = next
	}
	return ctx.Err()
}

// Scan calls see for at least the newest revision of every run that was written up to a sequence.
func (s *Store) Scan(ctx context.Context, to uint64, see func(Seen)) error {
	return streams.Through(ctx, s.Runs, streams.Cursor{Newest: true, HeadersOnly: true}, to, func(m *streams.Message) bool {
		see(s.seen(m))
		return true
	})
}

// Between calls see for every entry from one sequence to another.
func (s *Store) Between(ctx context.Context, from, to uint64, see func(Seen)) error {
	return streams.Through(ctx, s.Runs, streams.Cursor{From: from, HeadersOnly: true}, to, func(m *streams.Message) bool {
		if m.Seq <= to {
			see(s.seen(m))
		}
		return true
	})
}

func (s *Store) seen(m *streams.Message) Seen {
	seen := Seen{Seq: m.Seq, Origin: m.Seq}
	if origin := m.Header.Get(stored.CopyHeader); origin != "" {
		seen.Origin, _ = strconv.ParseUint(origin, 10, 64)
	}
	if key := strings.TrimPrefix(m.Subject, s.records); strings.Contains(key, ".") {
		seen.Part = stored.TreeOfPart(key)
	} else if naming.Check("run id", key) == nil {
		seen.Run = key
		seen.Head, seen.Headed = stored.ParseHead(m.Header.Get(stored.HeadHeader))
	}
	return seen
}
