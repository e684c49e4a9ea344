// Package follow gives a reader the events of a run and its descendants in the bucket's order, with what their calls
// stream in between. Any coordinator can, since all but the live text comes from the store.
//
// A follower first reads what is stored, and then each revision that the hub says is of its tree. Whenever it may not
// have been told of one, it reads on from where it was.
package follow

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const (
	// Most is how many followers a coordinator takes.
	Most = 50_000
	// mostReads keeps followers that all catch up at once from crowding out the runs.
	mostReads = 32
	// patience outlasts a restart of the server, or an election among its nodes.
	patience = 20 * time.Second
	// linger is how long a standby goes on watching after its last follower has left.
	linger = 5 * time.Second
)

// Parts is what a hub uses.
type Parts struct {
	Tasks     *task.Group
	Conn      bus.Conn
	Namespace subjects.Namespace
	Store     *store.Store
	// Engine returns one that reads within a context.
	Engine func(context.Context) *engine.Engine
}

// Hub tells one coordinator's followers of their trees' revisions. It shares the watch of a term, and has one of its
// own only while there are followers and no term.
type Hub struct {
	Parts
	reads chan struct{}
	count atomic.Int32

	mu      sync.Mutex
	trees   map[string]map[*mailbox]bool // by root
	terms   int                          // whose watches are running
	stopOwn context.CancelFunc           // nil while it has no watch of its own
}

// New returns a hub, and makes it the store's [store.Watcher].
func New(parts Parts) *Hub {
	h := &Hub{Parts: parts, reads: make(chan struct{}, mostReads), trees: map[string]map[*mailbox]bool{}}
	parts.Store.Watcher = h
	context.AfterFunc(h.Tasks, h.Doubt) // which wakes every follower
	return h
}

// Begin implements [store.Watcher].
func (h *Hub) Begin() (end func()) {
	h.countTerms(1)
	h.Doubt()
	return func() { h.countTerms(-1) }
}

func (h *Hub) countTerms(n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.terms += n
	h.keepWatch()
}

// Doubt has each follower read what a watch may never bring.
func (h *Hub) Doubt() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, boxes := range h.trees {
		for box := range boxes {
			box.doubt()
		}
	}
}

// See implements [store.Watcher].
func (h *Hub) See(seen store.Seen) {
	if h.count.Load() == 0 || seen.Run == "" || seen.Origin != seen.Seq {
		return
	}
	root := seen.Run
	if seen.Head.Root != "" {
		root = seen.Head.Root
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for box := range h.trees[root] {
		box.putRevision(revision{seen.Run, seen.Seq})
	}
}

func (h *Hub) join(root string, box *mailbox) (leave func(), _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.count.Load() >= Most {
		return nil, protocol.Errorf(schemas.CodeUnavailable, "the coordinator has reached its limit of %d open streams", Most)
	}
	if h.trees[root] == nil {
		h.trees[root] = map[*mailbox]bool{}
	}
	h.trees[root][box] = true
	h.count.Add(1)
	h.keepWatch()
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.count.Add(-1)
		delete(h.trees[root], box)
		if len(h.trees[root]) == 0 {
			delete(h.trees, root)
		}
	}, nil
}

// keepWatch starts or stops the hub's own watch. It is called with mu held.
func (h *Hub) keepWatch() {
	switch needed := h.terms == 0 && h.count.Load() > 0; {
	case needed && h.stopOwn == nil:
		ctx, stop := context.WithCancel(h.Tasks)
		h.stopOwn = stop
		h.Tasks.Go(func() { h.watch(ctx) })
		h.Tasks.Go(func() {
			for task.Sleep(ctx, linger) == nil {
				h.countTerms(0)
			}
		})
	case !needed && h.stopOwn != nil:
		h.stopOwn()
		h.stopOwn = nil
	}
}

func (h *Hub) watch(ctx context.Context) {
	for ctx.Err() == nil {
		if err := h.watchWhileConnected(ctx); task.Pause(ctx) == nil && !errors.Is(err, context.Canceled) {
			h.Tasks.Setback(err, "watching for followers")
		}
	}
}

// watchWhileConnected ends with the connection, since a server that has lost its power gives the sequence of an unsynced
// write, which the watch may have passed, to another.
func (h *Hub) watchWhileConnected(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes, stop := h.Conn.Changes()
	defer stop()
	h.Tasks.Go(func() {
		select {
		case <-changes:
			cancel()
		case <-ctx.Done():
		}
	})
	bucket, err := h.Store.Runs.State(ctx)
	if err != nil {
		return err
	}
	h.Doubt()
	return h.Store.Watch(ctx, bucket.Last+1, h.See)
}

// read tries a read of the store until it succeeds. That is done in a goroutine of the group's, so that the many which
// only wait keep small stacks.
func (h *Hub) read(ctx context.Context, try func(context.Context) error) error {
	select {
	case h.reads <- struct{}{}:
		defer func() { <-h.reads }()
	case <-ctx.Done():
		return ctx.Err()
	}
	done := make(chan error, 1)
	h.Tasks.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		defer context.AfterFunc(h.Tasks, cancel)()
		var err error
		defer func() { done <- err }()
		defer engine.Contain(&err)
		err = h.Tasks.Persist(ctx, "following a run", func() error { return try(ctx) })
	})
	select {
	case err := <-done:
		return err
	case <-h.Tasks.Done():
		return errClosing
	}
}

var errClosing = fmt.Errorf("the coordinator is stopping: %w", context.Canceled)

// Ask has the worker of an open call send a reset.
func (h *Hub) Ask(call schemas.Token) {
	_ = h.Conn.Publish(topology.Cancel(h.Namespace, call.Agent, call.Run, protocol.RepeatPrefix+call.Call), nil) // the next token asks again
}
