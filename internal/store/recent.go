package store

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// recent holds the log's own entries until they are archived, which saves reading them back.
type recent struct {
	mu      sync.Mutex
	entries []stored.Entry // by sequence. A copy has no key.
	bytes   int
	grown   chan struct{}
}

const (
	// recentBytes is room for an archiver that is a few segments behind.
	recentBytes = 48 << 20
	// plentyBytes is enough to wake it for.
	plentyBytes = 1 << 20
)

func (r *recent) add(seq uint64, key string, w *streams.Write) {
	e := stored.Entry{Seq: seq}
	if w.Header[stored.CopyHeader] == nil {
		e = stored.NewEntry(seq, key, w.Header.Get(stored.HeadHeader), w.Data)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes < recentBytes {
		r.entries, r.bytes = append(r.entries, e), r.bytes+archive.Size(&e)
	}
	if r.bytes >= plentyBytes {
		task.Signal(r.grown)
	}
}

// Grown signals that [Log.Unarchived] is large, and has grown.
func (l *Log) Grown() <-chan struct{} { return l.recent.grown }

// Unarchived is the size of the entries that the log holds for the archive.
func (l *Log) Unarchived() int {
	l.recent.mu.Lock()
	defer l.recent.mu.Unlock()
	return l.recent.bytes
}

// Archived lets go of the entries up to a sequence.
func (l *Log) Archived(through uint64) {
	r := &l.recent
	r.mu.Lock()
	defer r.mu.Unlock()
	n := 0
	for ; n < len(r.entries) && r.entries[n].Seq <= through; n++ {
		r.bytes -= archive.Size(&r.entries[n])
	}
	r.entries = slices.Delete(r.entries, 0, n)
}

// Read returns the bucket's entries, but for copies, from the start of a span on, and the last sequence that they
// cover. They are of about some size, and of at least one sequence. The span must be on disk.
func (l *Log) Read(ctx context.Context, span archive.Span, room int) (entries []stored.Entry, last uint64, err error) {
	const usualBytes = 1 << 10
	entries, last = make([]stored.Entry, 0, min(span.Last+1-span.First, uint64(room/usualBytes))), span.First-1
	take := func(e stored.Entry) bool {
		room -= archive.Size(&e)
		if room < 0 && last >= span.First || e.Seq > span.Last {
			return false
		}
		last = e.Seq
		if e.Key != "" {
			entries = e.Unloaded(entries)
		}
		return true
	}
	for last < span.Last && room > 0 {
		next := l.recent.each(last+1, take)
		if last == span.Last || room <= 0 {
			break
		}
		// What comes next is another's, or was not kept.
		to := min(next-1, span.Last)
		err := streams.Through(ctx, l.store.Runs, streams.Cursor{From: last + 1}, to, func(m *streams.Message) bool {
			if m.Seq > to {
				return false
			} else if m.Header.Get(stored.CopyHeader) != "" {
				return take(stored.Entry{Seq: m.Seq})
			}
			return take(stored.NewEntry(m.Seq, l.store.key(m.Subject), m.Header.Get(stored.HeadHeader), m.Data))
		})
		if err != nil {
			return nil, 0, err
		}
		if room >= 0 {
			last = to
		}
	}
	return entries, last, nil
}

// each calls take for the entries that follow each other from a sequence on, and returns that of the next one held.
func (r *recent) each(from uint64, take func(stored.Entry) bool) (next uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, _ := slices.BinarySearchFunc(r.entries, from, func(e stored.Entry, seq uint64) int { return cmp.Compare(e.Seq, seq) })
	for _, e := range r.entries[i:] {
		if e.Seq != from || !take(e) {
			return e.Seq
		}
		from++
	}
	return math.MaxUint64
}
