package store

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// Trimming copies before it cuts, and erasing writes before it deletes. So a bucket or an archive that had reached its
// limit would stay there, as would both behind a full outbox. The log keeps a reserve in each, and lets the end or the
// purge of a run that exists have half of that.

// need is how badly a write is needed to make room.
type need int

const (
	adds need = iota
	ends
	purges
)

func needOf(base Base, head stored.Head) need {
	switch {
	case head.Flags.Has(stored.Purging):
		return purges
	case base.Seq != 0 && (head.Status.Ended() || head.Flags.Has(stored.Ending)):
		return ends
	}
	return adds
}

// Spare is what trimming or erasing may count on, in a stream with some limit.
func Spare(limit int64) int64 {
	if limit <= 0 {
		return math.MaxInt64
	}
	return limit / 16
}

// room counts in bytes of entries, from the start of the term.
type room struct {
	mu sync.Mutex
	// taken has been let through, and of that, landed has an outcome.
	taken, landed int64
	// announced is landed as of the last measure, by when the outbox has its events.
	announced               int64
	bucket, archive, outbox gauge
	short                   chan struct{}
}

// gauge says at which value of taken a stream would be full.
type gauge struct{ limit, fullAt int64 }

// Limits returns those of the bucket and the archive, as last measured. With none, each is 0.
func (l *Log) Limits() (bucket, archive int64) {
	l.room.mu.Lock()
	defer l.room.mu.Unlock()
	return l.room.bucket.limit, l.room.archive.limit
}

// Short signals that a write waits for room.
func (l *Log) Short() <-chan struct{} { return l.room.short }

// Measure finds out how much room is left. All that is yet to be archived counts as if it could not be compressed.
func (l *Log) Measure(ctx context.Context) error {
	r := &l.room
	r.mu.Lock()
	landed := r.landed
	r.mu.Unlock()
	unarchived := int64(l.Unarchived())
	bucket, errBucket := l.store.Runs.State(ctx)
	archive, errArchive := l.store.Archive.State(ctx)
	outbox, errOutbox := l.store.Outbox.State(ctx)
	if errors.Is(errOutbox, streams.ErrNoStream) { // it has no limit then, and is made again
		errOutbox = nil
	}
	if err := errors.Join(errBucket, errArchive, errOutbox); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bucket = gauge{bucket.Limit, landed + bucket.Limit - int64(bucket.Bytes)}
	r.archive = gauge{archive.Limit, landed + archive.Limit - int64(archive.Bytes) - unarchived}
	r.outbox, r.announced = gauge{outbox.Limit, r.announced + outbox.Limit - int64(outbox.Bytes)}, landed
	return nil
}

func (g gauge) allows(taken int64, n need) bool {
	reserve := Spare(g.limit)
	if n == adds {
		reserve *= 2
	}
	return g.limit == 0 || taken <= g.fullAt-reserve
}

func (r *room) take(size int64, n need) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.taken + size
	if !r.bucket.allows(taken, n) || !r.archive.allows(taken, n) || n != purges && !r.outbox.allows(taken, n) {
		return false
	}
	r.taken += size
	return true
}

func (r *room) land(size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.landed += size
}

// writeWithin is [Log.write] for what adds to the store. It fails if no room comes free for a while.
func (l *Log) writeWithin(c *commit, n need) error {
	size, err := l.awaitRoom(c, n)
	if err != nil {
		return err
	}
	defer l.room.land(size)
	_, err = l.write(c)
	return err
}

// awaitRoom returns what it has taken for a commit, which is to be landed.
func (l *Log) awaitRoom(c *commit, n need) (int64, error) {
	const (
		overhead = 512         // of a subject, headers and the server's own
		patience = time.Second // within a client's first try
	)
	size := int64(streams.BytesOf(c.writes) + overhead*len(c.writes))
	for began := time.Now(); !l.room.take(size, n); {
		task.Signal(l.room.short)
		if time.Since(began) > patience {
			return 0, streams.ErrShareFull
		}
		if err := task.Pause(l.tasks); err != nil {
			return 0, err
		}
	}
	return size, nil
}
