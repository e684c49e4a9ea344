package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/door"
	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/follow"
	"github.com/stagebell/stagebell/coordinator/internal/outbox"
	"github.com/stagebell/stagebell/coordinator/internal/queues"
	"github.com/stagebell/stagebell/coordinator/internal/refusals"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/coordinator/internal/triggers"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/ram"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Config holds a coordinator's settings. The zero value of each is its default.
type Config struct {
	Namespace string
	// Replicas is how many copies each stream has. By default a mesh keeps its number, and a new one has 3 in a cluster.
	Replicas int
	// MaxBytes is the storage that is divided among the streams, for each copy. By default a mesh keeps its
	// total, and a new one has none. A negative one lifts it.
	MaxBytes int64
	// Domain is JetStream's, for a connection that reaches it through a leaf node.
	Domain string
	// ServerMonitors are the URLs of the NATS nodes' monitoring ports. A node that does not sync every write is
	// refused. A new mesh needs these, or else TrustSync: the caller's word that the nodes do.
	ServerMonitors []string
	TrustSync      bool
	// Lease is how long a worker may be silent before its call goes to another. The default is 10 s.
	Lease time.Duration
	// Index is the folder for the index of runs, which is rebuilt if it is lost. With none, that is done at each start.
	Index string
	// AcceptLoss goes on without what the archive has lost, and builds the index anew.
	AcceptLoss bool
	// Sources are applied before anything is answered.
	Sources []schemas.Source
	// Alone promises that no worker outlives this coordinator, so that after a restart it need not wait
	// to hear which calls are still held.
	Alone bool
	// Heard, if set, says whether anyone listens on a subject, which saves encoding events for nobody.
	Heard func(subject string) bool
	// Disk is set by package mesh, whose server is in this process.
	Disk kvcontext.Disk
	// App is where triggers find the application's streams. By default that is the coordinator's own connection.
	App *nats.Conn
	// Ports is set by `stagebell serve`, and gets the doors on HTTP.
	Ports *web.Ports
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

// Coordinator is one coordinator of a mesh. It holds the parts that outlast a term.
type Coordinator struct {
	config Config
	conn   bus.Conn
	ns     subjects.Namespace
	tasks  *task.Group

	store    *store.Store
	chunks   refs.Chunks
	catalog  *catalog.Catalog
	clock    *clock.Clock
	costly   *admission.Costly
	election *election.Election
	events   outbox.Live
	service  *service.Service
	door     *door.Door
	tray     *triggers.Tray
	receipts *triggers.Receipts

	leading chan struct{}
	led     sync.Once
	term    atomic.Pointer[term] // nil between terms
}

// Start sets up the mesh's streams, applies the sources, and stands for leader until Close.
// Ctx bounds only the setting up. The connection should reconnect without end.
func Start(ctx context.Context, nc *nats.Conn, config Config) (*Coordinator, error) {
	config.App = cmp.Or(config.App, nc)
	return StartOn(ctx, bus.NATS(nc), config, func(ctx context.Context, ns subjects.Namespace) (*streams.Streams, error) {
		return openServer(ctx, nc, ns, config)
	})
}

// StartOn is [Start] on another form of the network and the streams, such as the simulator's.
func StartOn(ctx context.Context, conn bus.Conn, config Config, open opener) (*Coordinator, error) {
	ns, err := subjects.Parse(config.Namespace)
	if err != nil {
		return nil, err
	}
	config.Lease = cmp.Or(config.Lease, defaultLease)
	if config.Lease < minLease {
		return nil, fmt.Errorf("the lease is %s, and must be at least %s", config.Lease, minLease)
	}
	c := &Coordinator{config: config, conn: conn, ns: ns, tasks: task.NewGroup(context.WithoutCancel(ctx), config.Log), leading: make(chan struct{})}
	ctx, cancel := context.WithTimeout(ctx, setupPatience)
	defer cancel()
	var opened *streams.Streams
	err = c.persist(ctx, "finding the streams", func() (err error) {
		opened, err = open(ctx, ns)
		return err
	})
	if err == nil {
		c.wire(opened)
		c.store.Index, err = index.Open(config.Index, ns, c.store.Archive)
	}
	if err == nil {
		err = c.setUp(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// persist tries a part of the setting up until it succeeds, or only the operator can help.
func (c *Coordinator) persist(ctx context.Context, what string, try func() error) error {
	return c.tasks.Persist(ctx, what, func() error {
		err := try()
		if errors.Is(err, nats.ErrPermissionViolation) {
			return task.Final(err)
		}
		return err
	})
}

func (c *Coordinator) wire(opened *streams.Streams) {
	c.store = store.New(c.tasks, opened, c.ns)
	c.catalog = catalog.New(c.store, c.ns)
	c.clock = clock.New(opened.Inbox)
	c.tray = triggers.NewTray(c.tasks, c.store, c.ns)
	c.receipts = triggers.NewReceipts(c.tasks, c.store, c.ns, c.clock, c.config.Index)
	c.costly = admission.NewCostly(ram.Limit())
	c.election = election.New(c.tasks, c.conn, c.ns, c.store)
	c.events = outbox.Live{Conn: c.conn, Namespace: c.ns, Heard: c.config.Heard}
	c.service = &service.Service{
		Clock: c.clock, Store: c.store, Catalog: c.catalog, Roster: queues.NewRoster(c.config.Lease), Costly: c.costly, Engine: c.engine,
		Pauses:    admission.NewPauses(c.store),
		Followers: follow.New(follow.Parts{Tasks: c.tasks, Conn: c.conn, Namespace: c.ns, Store: c.store, Engine: c.engine}),
		Refusals:  &refusals.Refusals{Tasks: c.tasks, Stream: opened.Refused, Namespace: c.ns, Tell: c.refusedMessage},
	}
	c.door = &door.Door{Conn: c.conn, Namespace: c.ns, Service: c.service, Refused: c.refusedRequest}
}

// engine returns one that reads within a context, and gates nothing.
func (c *Coordinator) engine(ctx context.Context) *engine.Engine {
	return &engine.Engine{
		Env: reducer.Env{
			Lookup: func(name string, version uint64) (*compiled.Callee, error) {
				return c.catalog.Callee(ctx, name, version)
			},
			Values: func(record *stored.Record) refs.Loader { return c.store.Loader(ctx, stored.TreeOf(record)) },
			Chunks: &c.chunks, Lease: c.config.Lease, StepBytes: c.costly.StepBytes(),
		},
		Record: func(run string) (*stored.Record, error) {
			revision, err := c.store.InBucket(ctx, run) // as the child of a live run is
			if errors.Is(err, stored.ErrUnreadable) {
				return nil, nil
			}
			return revision.Record, err
		},
	}
}

func (c *Coordinator) setUp(ctx context.Context) error {
	if err := c.persist(ctx, "setting up the streams", func() error { return c.store.Prepare(ctx) }); err != nil {
		return err
	}
	if c.config.AcceptLoss {
		if err := c.persist(ctx, "accepting the loss", func() error { return c.acceptLoss(ctx) }); err != nil {
			return err
		}
	}
	if err := c.persist(ctx, "setting the clock", func() error { return c.skipAgain(ctx) }); err != nil {
		return err
	}
	err := c.persist(ctx, "applying the definitions", func() error {
		_, err := c.catalog.Apply(ctx, c.config.Sources)
		return err
	})
	if err != nil {
		return err
	}
	if len(c.config.Sources) > 0 {
		// An empty apply makes a leader read the catalog now. If none hears it, it does so within a second.
		_, _ = bus.Request(ctx, c.conn, topology.API(c.ns, topology.APIApply), []byte("{}"), time.Second)
	}
	if err := c.door.ServeQueries(c.tasks, func() bool { return !c.election.AnotherLeads() }); err != nil {
		return err
	}
	if c.config.Monitor != nil {
		c.config.Monitor.Attach(monitored{c})
	}
	c.openPorts()
	c.tasks.Go(func() { c.receipts.Follow(c.catalog) })
	// Not at once: a hello that nobody hears is sent again at once, but one that is only heard, late.
	hearing := false
	return c.election.Stand(c.lead, func(obstacle error) {
		hearing = hearing || c.door.HearWorkers(c.tasks) == nil
		if !errors.Is(obstacle, streams.ErrFull) {
			obstacle = nil
		}
		c.door.Excuse(c.tasks, obstacle)
	}, c.keepIndex())
}

// Leading is closed once this coordinator has become the leader.
func (c *Coordinator) Leading() <-chan struct{} { return c.leading }

// Close stops the coordinator, and hands over the lead. It leaves the connection open.
func (c *Coordinator) Close() {
	c.tasks.End(nil)
	c.tasks.Wait()
	if c.store != nil && c.store.Index != nil {
		c.store.Index.Close()
		c.receipts.Close()
	}
}
