// Package coordinator runs machines durably on a NATS server.
//
// Coordinators keep no state of their own. One leads: it folds starts, answers and workers' writes into
// each run's record through the reducer, commits the record by compare-and-set, and once the watch on the
// bucket has delivered that revision, sends the summons and events that it asks for. The others answer
// queries and stand by. Compare-and-set is the only safety, so a leader that is stale does no harm.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Config holds a coordinator's settings. The zero value of each is its default.
type Config struct {
	Namespace string
	// Replicas is how many copies each stream has. By default a mesh keeps its number, and a new one has 3 in a cluster.
	Replicas int
	// Lease is how long a worker may be silent before its call goes to another. The default is 10 s.
	Lease time.Duration
	// Sources are applied before anything is answered.
	Sources []schemas.Source
	// Alone promises that no worker outlives this coordinator, so that after a restart it need not wait
	// to hear which calls are still held.
	Alone bool
	// Heard, if set, says whether anyone listens on a subject, which saves encoding events for nobody.
	Heard func(subject string) bool
	// Monitor, if set, is one from package telemetry/metrics.
	Monitor observe.Monitor
	Log     zerolog.Logger
}

const (
	defaultLease = 10 * time.Second
	minLease     = 100 * time.Millisecond
	// setupPatience outlasts the first election of a cluster that starts with the coordinator.
	setupPatience = time.Minute
)

// Coordinator is one coordinator of a mesh.
type Coordinator struct {
	config  Config
	id      string
	nc      *nats.Conn
	ns      subjects.Namespace
	store   *kvcontext.Store
	catalog *catalog.Catalog
	clock   clock
	rival   atomic.Pointer[time.Time] // when another was last seen to renew the lead
	roster  roster
	turns   turns
	log     zerolog.Logger
	// setbacks logs what is being tried again, a few lines a second at most.
	setbacks zerolog.Logger

	ctx     context.Context
	stop    context.CancelFunc
	tasks   tasks
	leading chan struct{}
	led     sync.Once
	closed  sync.Once

	serving      atomic.Pointer[leader]    // nil between terms
	rivalRenewed atomic.Pointer[time.Time] // when another was last seen to hold the seat
}

// Start sets up the mesh's streams, applies the sources, and stands for leader until Close.
// Ctx bounds only the setting up. The connection should reconnect without end.
func Start(ctx context.Context, nc *nats.Conn, config Config) (*Coordinator, error) {
	ns, err := subjects.Parse(config.Namespace)
	if err != nil {
		return nil, err
	}
	if config.Lease = cmp.Or(config.Lease, defaultLease); config.Lease < minLease {
		return nil, fmt.Errorf("the lease is %s, and must be at least %s", config.Lease, minLease)
	}
	c := &Coordinator{config: config, id: nuid.Next(), nc: nc, ns: ns, log: config.Log, leading: make(chan struct{})}
	c.setbacks = c.log.Sample(&zerolog.BurstSampler{Burst: 2, Period: 5 * time.Second})
	c.roster.expiry = config.Lease
	c.turns.init()
	c.ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := c.setUp(ctx); err != nil {
		c.Close()
		return nil, err
	}
	if config.Monitor != nil {
		config.Monitor.Attach(monitored{c})
	}
	c.tasks.Go(c.campaign)
	return c, nil
}

func (c *Coordinator) setUp(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, setupPatience)
	defer cancel()
	err = c.persist(ctx, "setting up the streams", func() (err error) {
		c.store, err = kvcontext.Open(ctx, c.nc, c.ns, c.config.Replicas)
		return err
	})
	if err != nil {
		return err
	}
	c.catalog = catalog.New(c.store, c.ns)
	if err := c.persist(ctx, "reading the definitions", func() error { return c.catalog.Refresh(ctx) }); err != nil {
		return err
	}
	if len(c.config.Sources) > 0 {
		err := c.persist(ctx, "applying the definitions", func() error {
			_, err := c.catalog.Apply(ctx, c.config.Sources)
			return err
		})
		if err != nil {
			return err
		}
		// An empty apply makes a leader read the catalog now. If none hears it, it does so within a second.
		_, _ = c.nc.Request(c.ns.API(subjects.APIApply), []byte("{}"), time.Second)
	}
	pong := func(msg *nats.Msg) { c.respond(msg, nil) } // a lost reply counts as alive too
	return errors.Join(c.subscribe(c.ctx, &c.tasks, c.ns.Coordinator(c.id), pong), c.serveQueries())
}

// Leading is closed once this coordinator has become the leader.
func (c *Coordinator) Leading() <-chan struct{} { return c.leading }

// Close stops the coordinator, and hands over the lead. It leaves the connection open.
func (c *Coordinator) Close() {
	c.closed.Do(func() {
		c.stop()
		c.tasks.Wait()
		if c.store != nil {
			c.store.Close()
		}
	})
}

// persist tries until it succeeds, fails in a way that will not pass, or ctx ends.
func (c *Coordinator) persist(ctx context.Context, what string, try func() error) error {
	for {
		err := try()
		if err == nil || lasting(err) || c.nc.IsClosed() {
			return err
		}
		if ctx.Err() == nil {
			c.setbacks.Warn().Err(err).Msg(what + " failed; trying again")
		}
		if kvcontext.Pause(ctx) != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
}

// lasting reports whether an error is a fact about the store or the request, not about the moment.
func lasting(err error) bool {
	return errors.Is(err, kvcontext.ErrIncompatible) || errors.Is(err, kvcontext.ErrUnreadable) ||
		errors.Is(err, schemas.ErrNoValue) || errors.As(err, new(catalog.InvalidError)) || errors.As(err, new(*schemas.APIError))
}

// contain turns a panic into an error, so that a record which no release would write costs only its own run.
// Defer it directly.
func (c *Coordinator) contain(err *error) {
	if cause := recover(); cause != nil {
		c.setbacks.Error().Bytes("stack", debug.Stack()).Msgf("panic: %v", cause)
		*err = fmt.Errorf("%w: %w: %v", kvcontext.ErrUnreadable, errPanic, cause)
	}
}

var errPanic = errors.New("the coordinator could not follow it")

// subscribe listens until ctx ends.
func (c *Coordinator) subscribe(ctx context.Context, owner *tasks, subject string, handle nats.MsgHandler) error {
	sub, err := c.nc.Subscribe(subject, handle)
	if err == nil {
		owner.Go(func() {
			<-ctx.Done()
			_ = sub.Unsubscribe() // it fails only if the connection is closed
		})
	}
	return err
}

// tasks is a [sync.WaitGroup] that can be added to at any time: once it is waited for, it starts no more.
type tasks struct {
	mu      sync.RWMutex
	closing bool
	running sync.WaitGroup
}

func (t *tasks) Go(f func()) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if !t.closing {
		t.running.Go(f)
	}
}

func (t *tasks) Wait() {
	t.mu.Lock()
	t.closing = true
	t.mu.Unlock()
	t.running.Wait()
}
