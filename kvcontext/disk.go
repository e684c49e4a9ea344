package kvcontext

import (
	"context"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
)

// Disk is told of writes and removals by whoever runs the server in the same process, and watches over its files.
type Disk interface {
	// Fault is why the server can store nothing for now, or nil. It is an [ErrFull].
	Fault() error
	// Stored hears of the last of some writes, before their callers do.
	Stored(stream string, seq uint64)
	// Removing is called before any of a stream's messages from one sequence through another is removed, and
	// done once no more can be. The highest sequence stands for the stream's end.
	Removing(stream string, from, through uint64) (done func(), err error)
	// Deleting is Removing for the stream itself.
	Deleting(stream string) (done func(), err error)
	// Updating is called before a stream's settings are changed.
	Updating(stream string) error
}

// remove makes a request that removes messages. Every such request must go through it, or what it has
// removed is taken for lost when the store is next opened.
func (s *stream) remove(ctx context.Context, from, through uint64, call string, request any) error {
	const patience = time.Minute // a purge goes through the stream's files
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.options.Disk == nil {
		return s.request(ctx, call, request, new(struct{}))
	}
	done, err := s.options.Disk.Removing(s.config.Name, from, through)
	if err != nil {
		done()
		return s.explain(err)
	}
	if err = s.request(ctx, call, request, new(struct{})); err != nil { // the server may yet get to it
		time.AfterFunc(patience, done)
		return err
	}
	done()
	return nil
}

func (s *stream) fault() error {
	if s.options.Disk == nil {
		return nil
	}
	return s.options.Disk.Fault()
}

func (s *stream) noteStored(acks []streams.Ack) {
	var last uint64
	for _, ack := range acks {
		if ack.Err == nil {
			last = max(last, ack.Seq)
		}
	}
	if s.options.Disk != nil && last != 0 {
		s.options.Disk.Stored(s.config.Name, last)
	}
}
