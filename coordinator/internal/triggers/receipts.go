package triggers

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Receipts knows which messages have been dealt with. Their stream has many keys to a message, and a database on each
// coordinator finds them, so neither the server nor the heap grows with their number. It is safe for concurrent use.
type Receipts struct {
	tasks    *task.Group
	store    *store.Store
	ns       subjects.Namespace
	clock    *clock.Clock
	appender store.Appender
	folder   string

	catchingUp *semaphore.Weighted
	mu         sync.Mutex
	db         *index.Receipts // once it is needed
}

// NewReceipts returns a coordinator's, whose database will be in a folder or, with none, temporary.
func NewReceipts(tasks *task.Group, s *store.Store, ns subjects.Namespace, clock *clock.Clock, folder string) *Receipts {
	return &Receipts{
		tasks: tasks, store: s, ns: ns, clock: clock, appender: store.NewAppender(tasks, s.Receipts), folder: folder, catchingUp: semaphore.NewWeighted(1),
	}
}

func (r *Receipts) open() (_ *index.Receipts, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.db == nil {
		r.db, err = index.OpenReceipts(r.folder, r.ns)
	}
	return r.db, err
}

// Close must come after the tasks have ended.
func (r *Receipts) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.db != nil {
		r.db.Close()
	}
}

func (r *Receipts) oldest() schemas.Time { return r.clock.Now().Add(-stored.ReceiptAge) }

// Follow keeps the database level, so that a standby has little to read when it takes over. It returns when the tasks end.
func (r *Receipts) Follow(c *catalog.Catalog) {
	const every, sweepEvery = 10 * time.Second, 5 * time.Minute
	for swept := time.Now(); task.Sleep(r.tasks, every) == nil; {
		if c.Triggers().Machines == nil {
			_ = c.Refresh(r.tasks) // the next round asks again
			continue
		}
		err := r.CatchUp(r.tasks)
		if err == nil && time.Since(swept) > sweepEvery {
			swept = time.Now()
			err = r.db.Sweep(r.tasks, byte(swept.Unix()/int64(sweepEvery.Seconds())), r.oldest())
		}
		if !errors.Is(err, streams.ErrNoStream) { // the leader makes it
			r.tasks.Setback(err, "reading the receipts")
		}
	}
}

// CatchUp returns once the database has all that the stream had at the call.
func (r *Receipts) CatchUp(ctx context.Context) error {
	db, err := r.open()
	if err == nil {
		err = r.catchingUp.Acquire(ctx, 1)
	}
	if err != nil {
		return err
	}
	defer r.catchingUp.Release(1)
	state, err := r.store.Receipts.State(ctx)
	if err != nil {
		return err
	}
	place, err := db.Place(ctx, state.Created)
	if err != nil {
		return err
	}
	return streams.ReadPages(ctx, r.store.Receipts, topology.Receipts(r.ns), place+1, state.Last, func(page []streams.Message) error {
		all := make([]stored.Receipts, len(page))
		for i := range page {
			_ = codec.Unpack(page[i].Data, &all[i]) // a stray message is no receipt
		}
		from := place + 1
		place = page[len(page)-1].Seq
		return db.Add(ctx, from, place, all...)
	})
}

// among returns those of some keys that have one. It must follow [Receipts.CatchUp].
func (r *Receipts) among(ctx context.Context, keys []stored.MessageKey) (map[stored.MessageKey]bool, error) {
	return r.db.Among(ctx, keys, r.oldest())
}

// add returns once some keys have theirs, on disk. It must follow [Receipts.CatchUp].
func (r *Receipts) add(ctx context.Context, keys []stored.MessageKey) error {
	if len(keys) == 0 {
		return nil
	}
	receipts := stored.Receipts{Time: r.clock.Now(), Keys: keys}
	seqs, err := r.appender.Append(ctx, streams.Write{Subject: topology.Receipts(r.ns), Data: codec.Pack(&receipts)})
	if err != nil {
		return err
	}
	return r.db.Add(ctx, seqs[0], seqs[0], receipts)
}
