package store

import (
	"cmp"
	"context"
	"sync"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// group is the group commit of one stream. Whatever queues up while one round is with the server goes
// out as the next. It never waits for more.
type group struct {
	tasks  *task.Group
	stream streams.Stream
	queue  chan *write
}

type write struct {
	streams.Write
	ack  streams.Ack
	done chan struct{}
}

func newGroup(tasks *task.Group, stream streams.Stream) *group {
	g := &group{tasks: tasks, stream: stream, queue: make(chan *write, streams.MaxWrites)}
	tasks.Go(g.run)
	return g
}

// write returns a message's sequence once it is stored. After any error but [streams.ErrConflict], it may
// have been stored, or may yet be. Ctx must end no later than the group's tasks.
func (g *group) write(ctx context.Context, w streams.Write) (uint64, error) {
	return g.enqueue(ctx, w).wait(ctx)
}

// writeAll is write for several messages, which are stored in order.
func (g *group) writeAll(ctx context.Context, all []streams.Write) (seqs []uint64, err error) {
	writes := make([]*write, len(all))
	for i := range all {
		writes[i] = g.enqueue(ctx, all[i])
	}
	for _, w := range writes {
		seq, failure := w.wait(ctx)
		seqs, err = append(seqs, seq), cmp.Or(err, failure)
	}
	return seqs, err
}

func (g *group) enqueue(ctx context.Context, message streams.Write) *write {
	w := &write{Write: message, done: make(chan struct{})}
	select {
	case g.queue <- w:
	default:
		select {
		case g.queue <- w:
		case <-ctx.Done():
		}
	}
	return w
}

func (w *write) wait(ctx context.Context) (uint64, error) {
	select {
	case <-w.done:
		return w.ack.Seq, w.ack.Err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (g *group) run() {
	var round []*write
	var writes []streams.Write
	for {
		select {
		case first := <-g.queue:
			round, writes = append(round[:0], first), append(writes[:0], first.Write)
		case <-g.tasks.Done():
			return
		}
		for size := len(round[0].Data); len(g.queue) > 0 && len(round) < streams.MaxWrites && size < streams.MaxWriteBytes; {
			w := <-g.queue
			round, writes, size = append(round, w), append(writes, w.Write), size+len(w.Data)
		}
		for i, ack := range g.stream.Append(g.tasks, writes) {
			round[i].ack = ack
			close(round[i].done)
		}
		clear(round)
		clear(writes)
	}
}

// Appender shares syncs among those who append to one stream. It costs nothing until it is used.
type Appender struct{ group func() *group }

// NewAppender returns one that works until tasks end.
func NewAppender(tasks *task.Group, stream streams.Stream) Appender {
	return Appender{sync.OnceValue(func() *group { return newGroup(tasks, stream) })}
}

// Append stores writes, and returns their sequences. After an error, any of them may have been stored, or may yet be.
func (a Appender) Append(ctx context.Context, all ...streams.Write) (seqs []uint64, err error) {
	g := a.group()
	ctx, release := g.tasks.Bind(ctx)
	defer release()
	return g.writeAll(ctx, all)
}
