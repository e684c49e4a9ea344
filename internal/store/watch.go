package store

import (
	"context"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// Seen is a revision as a watch sees it. It may not be synced yet: act on it only after its commit is
// acknowledged, or after reading it.
type Seen struct {
	Run    string // empty if the key is no run id
	Seq    uint64
	Head   stored.Head
	Headed bool // else it was written by some other program
}

const (
	// quietCheck is how soon the watch looks for commits of its own that it has not been told of, and
	// quietAsk how soon for anyone's.
	quietCheck = 250 * time.Millisecond
	quietAsk   = time.Second
)

// Watch calls see for every revision from a sequence on, in order and once each, until ctx ends.
//
// The stream republishes each revision's headers as it stores it, and whatever does not arrive that way is read.
// A consumer alone would do, but a server keeps every block that is read in memory for ten seconds.
func (s *Store) Watch(ctx context.Context, next uint64, see func(Seen)) error {
	s.committed.Store(0) // the stream may be a new one
	listen, stop, err := s.Runs.Listen()
	if err != nil {
		return err
	}
	defer stop()
	catchUp := func(to uint64) {
		if to < next {
			return
		}
		err := through(ctx, s.Runs, kvcontext.Cursor{From: next, HeadersOnly: true}, to, func(m *kvcontext.Message) bool {
			see(s.seen(m))
			next = m.Seq + 1
			return true
		})
		if err == nil { // else ctx has ended
			next = max(next, to+1)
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
		case s.committed.Load() >= next:
			catchUp(s.committed.Load())
		case time.Since(asked) > quietAsk:
			ask()
		}
		checked = next
	}
	return ctx.Err()
}

// Scan calls see for at least the newest revision of every run that was written up to a sequence.
func (s *Store) Scan(ctx context.Context, to uint64, see func(Seen)) error {
	return through(ctx, s.Runs, kvcontext.Cursor{Newest: true, HeadersOnly: true}, to, func(m *kvcontext.Message) bool {
		see(s.seen(m))
		return true
	})
}

func (s *Store) seen(m *kvcontext.Message) Seen {
	_, rest, _ := strings.Cut(m.Subject, ".")
	_, run, _ := strings.Cut(rest, ".")
	if schemas.CheckName("run id", run) != nil {
		return Seen{Seq: m.Seq}
	}
	head, headed := stored.ParseHead(m.Header.Get(stored.HeadHeader))
	return Seen{Run: run, Seq: m.Seq, Head: head, Headed: headed}
}
