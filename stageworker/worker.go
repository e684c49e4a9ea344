// Package stageworker serves a mesh's agents with Go functions.
//
//	w := stageworker.New(nc, stageworker.Config{})
//	w.Handle("shout", stageworker.Text(func(_ context.Context, in string) (string, error) {
//		return strings.ToUpper(in), nil
//	}))
//	err := w.Run(ctx)
//
// The worker takes calls only for its free slots, keeps their leases for as long as they run, and
// sends each result until the mesh has stored it. A call can run twice if its worker dies: give
// [schemas.Summon.Key] to whatever must happen once.
package stageworker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/cache"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/subjects"
)

// DefaultConcurrency is how many calls to each agent a worker runs at once, unless told otherwise.
const DefaultConcurrency = 64

const (
	// tick is the resolution of every deadline but a call's own timeout.
	tick = 50 * time.Millisecond
	// parting bounds each courtesy of a worker that is going: a release, or a last flush.
	parting = time.Second
)

// Config holds a worker's settings. The zero value is usable.
type Config struct {
	// Namespace is the mesh's namespace; empty is "stagebell".
	Namespace string
	// Concurrency is the most calls that run at once, for each agent; 0 is [DefaultConcurrency].
	Concurrency int
	// Patience, if not 0, lets a worker that is draining abort once a write has waited that long, or the mesh
	// has no room for one. By default it waits for the mesh without end.
	Patience time.Duration
	// Entries has the [schemas.Source.Entry] of each agent that is served from a definition file. While another entry is
	// applied, and a worker has that one, this worker takes none of the agent's calls. Any other agent is never behind.
	Entries map[string]string
	// Log hears of outages, panics and unreadable summons. The zero value logs nothing.
	Log zerolog.Logger
}

// Worker serves agents over one connection. Its methods are safe for concurrent use.
type Worker struct {
	link     *link
	ns       subjects.Namespace
	slots    int
	log      zerolog.Logger
	lackLog  zerolog.Logger
	fullLog  zerolog.Logger
	id, host string
	patience time.Duration
	entries  map[string]string
	domain   func() string // the connected server's, for JetStream

	journals *cache.Cache // the checkpoints that have been read of calls that suspend, by journal id

	unsent  unsent
	holders atomic.Uint64
	alone   atomic.Int32   // calls that have the worker to themselves
	spare   chan *delivery // received from by goroutines that have finished a call
	calls   sync.WaitGroup // counts each taken slot and each held summon

	stopping  chan struct{}   // closed when the drain begins
	failed    context.Context // its cause is what Run returns
	fail      context.CancelCauseFunc
	aborted   context.Context
	abort     context.CancelFunc
	reporting context.Context // results are sent until it ends
	giveUp    context.CancelFunc

	mu       sync.Mutex
	queues   []*queue // only appended to
	byAgent  map[string]*queue
	serving  context.Context // set by Run: its context's values, and the lifetime of the hellos
	draining bool
	greeters sync.WaitGroup
	awaited  int // agents that have yet to be welcomed
	ready    chan struct{}
	atEnd    []func()
}

// New returns a worker with no agents. The connection should reconnect without end, as one made
// with nats.MaxReconnects(-1) does. [Worker.Run] reports a bad config.
func New(nc *nats.Conn, config Config) *Worker {
	w := NewOn(bus.NATS(nc), config)
	w.domain = nc.ConnectedDomain
	return w
}

// NewOn is [New] on another form of the network, such as the simulator's.
func NewOn(conn bus.Conn, config Config) *Worker {
	w := &Worker{
		link:     &link{conn: conn, open: map[uint64]listener{}},
		slots:    cmp.Or(config.Concurrency, DefaultConcurrency),
		log:      config.Log,
		lackLog:  config.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: lackLogged}),
		fullLog:  config.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: lackLogged}),
		patience: config.Patience,
		entries:  maps.Clone(config.Entries),
		domain:   func() string { return "" },
		stopping: make(chan struct{}),
		id:       rand.Text()[:12],
		spare:    make(chan *delivery),
		byAgent:  map[string]*queue{},
		ready:    make(chan struct{}),
		journals: cache.New(journalCacheBytes),
	}
	w.link.waited = w.waited
	close(w.ready)
	w.host, _ = os.Hostname() // only ever shown to people
	w.failed, w.fail = context.WithCancelCause(context.Background())
	w.aborted, w.abort = context.WithCancel(context.Background())
	w.reporting, w.giveUp = context.WithCancel(context.Background())
	var err error
	if w.ns, err = subjects.Parse(config.Namespace); err != nil {
		w.fail(err)
	}
	if w.slots < 0 {
		w.fail(fmt.Errorf("the concurrency is %d: it must be at least 1", w.slots))
	}
	return w
}

// Handle serves an agent with h, before [Worker.Run] or while it runs. A second handler for an agent
// takes over its new calls. A bad name makes Run return an error.
func (w *Worker) Handle(agent string, h Handler) {
	err := naming.CheckCallee("agent", agent)
	if err == nil && h == nil {
		err = fmt.Errorf("the handler of agent %s is nil", agent)
	}
	if err != nil {
		w.fail(err)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if q := w.byAgent[agent]; q != nil {
		q.handler.Store(&h)
		return
	}
	if w.draining || w.aborted.Err() != nil {
		return
	}
	q := newQueue(w, agent, h)
	w.queues, w.byAgent[agent] = append(w.queues, q), q
	w.awaited++
	if w.awaited == 1 {
		w.ready = make(chan struct{})
	}
	if w.serving != nil {
		w.open(q)
	}
}

// Ready is closed once the mesh has welcomed every agent handled so far. It stays open if
// [Worker.Run] fails first.
func (w *Worker) Ready() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ready
}

// Abort cancels the running calls and gives them back to the mesh, as neither a failure nor a loss.
// [Worker.Run] returns once their handlers have.
func (w *Worker) Abort() { w.abort() }

// Run serves until ctx ends, and then drains: it takes no more calls, and returns nil when the mesh has
// stored the result of each that it had started. Handlers get the values of ctx, but not its end.
// Run returns an error for a bad config, a closed connection or a mesh of a newer version.
// A worker runs once.
func (w *Worker) Run(ctx context.Context) error {
	serving, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()
	if err := w.start(serving); err != nil {
		return err
	}
	var watching sync.WaitGroup
	watching.Go(func() { w.watch(serving) })
	select {
	case <-ctx.Done():
	case <-w.aborted.Done():
	case <-w.failed.Done():
	}
	w.drain()
	leave()
	watching.Wait()
	w.greeters.Wait()
	close(w.spare)
	w.link.close()
	w.end()
	return context.Cause(w.failed)
}

func (w *Worker) start(serving context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.serving != nil {
		return errors.New("the worker has been run already")
	}
	if err := context.Cause(w.failed); err != nil {
		return err
	}
	if err := w.link.subscribe(); err != nil {
		return fmt.Errorf("the worker cannot subscribe: %w", err)
	}
	w.serving = serving
	for _, q := range w.queues {
		w.open(q)
	}
	return nil
}

// open is called with w.mu held.
func (w *Worker) open(q *queue) {
	if err := q.subscribe(context.WithoutCancel(w.serving)); err != nil {
		w.fail(fmt.Errorf("agent %s cannot subscribe: %w", q.agent, err))
		return
	}
	w.greeters.Go(func() { q.greet(w.serving) })
}

func (w *Worker) welcomed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaited--
	if w.awaited == 0 {
		close(w.ready)
	}
}

func (w *Worker) served() []*queue {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.queues
}

func (w *Worker) drain() {
	close(w.stopping)
	w.mu.Lock()
	w.draining = true
	w.mu.Unlock()
	var closing sync.WaitGroup
	for _, q := range w.served() {
		closing.Go(q.close)
	}
	closing.Wait()
	w.calls.Wait()
}

// watch is the worker's one clock. It also notices reconnects, and carries out an abort.
func (w *Worker) watch(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	changes, stop := w.link.conn.Changes()
	defer stop()
	aborted, epoch := w.aborted.Done(), w.link.epoch()
	for {
		select {
		case <-ctx.Done():
			return
		case <-aborted:
			aborted = nil
			defer time.AfterFunc(2*parting, w.giveUp).Stop()
			for _, q := range w.served() {
				q.stopAll(errAborted)
			}
		case _, open := <-changes:
			if !open {
				changes = nil
			}
		case <-ticker.C:
			w.retire()
			w.unsent.publish()
		}
		if w.link.conn.Status() == nats.CLOSED {
			w.fail(fmt.Errorf("the worker has lost the mesh: %w", nats.ErrConnectionClosed))
			w.giveUp()
			w.abort()
		}
		connected, latest := w.link.conn.IsConnected(), w.link.epoch()
		w.link.offline.Store(!connected)
		reconnected := connected && latest != epoch
		if reconnected {
			epoch = latest
		}
		now := time.Now()
		w.link.expire(now, reconnected)
		for _, q := range w.served() {
			q.tick(now, reconnected)
		}
	}
}

// dispatch prefers a goroutine whose stack has grown already.
func (w *Worker) dispatch(d *delivery) {
	select {
	case w.spare <- d:
	default:
		go func(next *delivery) {
			for ; next != nil; next = <-w.spare {
				next.serve()
			}
		}(d)
	}
}

// retire ends one spare goroutine, so that those of a burst do not stay for ever.
func (w *Worker) retire() {
	select {
	case w.spare <- nil:
	default:
	}
}
