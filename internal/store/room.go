package store

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// Trimming copies before it cuts, and erasing writes before it deletes. So a bucket or an archive that had reached its
// limit would stay there. The log keeps a reserve in each for them, and lets a run's end or purge have half of that.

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
	gauges        [2]gauge // of the bucket and the archive
	short         chan struct{}
}

// gauge says at which value of taken a stream would be full.
type gauge struct{ limit, fullAt int64 }

// Limits returns those of the bucket and the archive, as last measured. With none, each is 0.
func (l *Log) Limits() (bucket, archive int64) {
	l.room.mu.Lock()
	defer l.room.mu.Unlock()
	return l.room.gauges[0].limit, l.room.gauges[1].limit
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
	if err := errors.Join(errBucket, errArchive); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gauges[0] = gauge{bucket.Limit, landed + bucket.Limit - int64(bucket.Bytes)}
	r.gauges[1] = gauge{archive.Limit, landed + archive.Limit - int64(archive.Bytes) - unarchived}
	return nil
}

func (r *room) take(size int64, ends bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.gauges {
		reserve := Spare(g.limit)
		if !ends {
			reserve *= 2
		}
		if g.limit > 0 && r.taken+size > g.fullAt-reserve {
			return false
		}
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
func (l *Log) writeWithin(c *commit, ends bool) (uint64, error) {
	const (
		overhead = 512         // of a subject, headers and the server's own
		patience = time.Second // within a client's first try
	)
	size := int64(bytesOf(c.writes) + overhead*len(c.writes))
	for began := time.Now(); !l.room.take(size, ends); {
		task.Signal(l.room.short)
		if time.Since(began) > patience {
			return 0, streams.ErrShareFull
		}
		if err := task.Pause(l.tasks); err != nil {
			return 0, err
		}
	}
	defer l.room.land(size)
	return l.write(c)
}
