// Package mesh runs a NATS server and a coordinator in one process, on a store folder.
// Whatever it acknowledges has been synced to disk. While the disk is full it refuses work, and afterwards goes on.
package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/mesh/internal/damage"
	"github.com/stagebell/stagebell/mesh/internal/skip"
	"github.com/stagebell/stagebell/mesh/internal/tally"
	"github.com/stagebell/stagebell/schemas"
)

// Config describes a mesh. Its zero value is one that only this process can reach, and that keeps nothing after Close.
type Config struct {
	// Dir is the store. Only one process at a time may open it. Empty is a temporary one.
	Dir string
	// AcceptLoss opens a store that is damaged, after copying the damaged files to the folder `damaged` in it.
	// Without it, Start changes nothing in such a store, and fails with [ErrDamaged].
	AcceptLoss bool
	// Index is the folder for the index of runs. By default that is in Dir.
	Index string
	// Listen is HOST:PORT, where port 0 picks a free one. Empty is no listener.
	// An address that is not loopback needs Access.
	Listen string
	// Access is a folder that `stagebell access` made, or a NATS server configuration of which only the
	// users, accounts, token and tls block are taken. [Mesh.Conn] needs no credentials, and may do everything.
	Access string
	// CertFile and KeyFile, in PEM, make the listener require TLS.
	CertFile, KeyFile string

	Namespace string
	// Lease is how long a worker may be silent before its call goes to another. The default is 10 s.
	Lease time.Duration
	// MaxBytes is the storage that is divided among the streams. By default a store keeps its total, and a
	// new one has none. A negative one lifts it.
	MaxBytes int64
	// Sources are applied before anything is answered, but for those that the last start gave too.
	Sources []schemas.Source
	// App is where triggers find the application's streams. By default they are on the mesh's own server.
	App *nats.Conn
	// Ports is set by `stagebell serve`, and gets the doors on HTTP.
	Ports *web.Ports
	// Monitor, if set, is one from package telemetry/metrics.
	Monitor observe.Monitor
	// Clock is set by package mesh/meshtest.
	Clock *skip.Clock
	Log   zerolog.Logger
}

// Mesh is a running server and coordinator.
type Mesh struct {
	folder      *folder
	host        *host
	abandoned   error // why the host has given up
	own, shared *nats.Conn
	coordinator *coordinator.Coordinator
	client      *client.Client
	url         string
	close       func() error
}

// Start returns once the mesh takes work. Ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Mesh, error) {
	m := new(Mesh)
	m.close = sync.OnceValue(m.shutDown)
	if err := m.start(ctx, config); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	if config.Clock != nil {
		config.Clock.Advance = m.coordinator.Advance
	}
	return m, nil
}

func (m *Mesh) start(ctx context.Context, config Config) (err error) {
	options, err := serverOptions(config)
	if err != nil {
		return err
	}
	own, err := secure(options, config)
	if err != nil {
		return err
	}
	if options.TLSConfig == nil && config.Listen != "" && !loopback(options.Host) {
		config.Log.Warn().Msg("listening beyond loopback without TLS: the network can read and change what is sent")
	}
	if m.folder, err = openFolder(config.Dir); err != nil {
		return err
	}
	report, err := m.openStore(ctx, config, own.account)
	if err != nil {
		return m.folder.explain(err)
	}
	options.StoreDir = m.folder.dir
	m.host = &host{
		folder: m.folder, options: options, account: cmp.Or(own.account, server.DEFAULT_GLOBAL_ACCOUNT), log: config.Log, faulted: make(chan struct{}, 1),
	}
	if err := m.host.launch(report); err != nil {
		return err
	}
	if config.Listen != "" {
		m.url = m.host.running.Load().ClientURL()
	}
	// The coordinator has a connection of its own, so that a busy worker does not hold up its commits.
	// The default handler would print each write that a restart of the server cuts short.
	quiet := nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { config.Log.Debug().Err(err).Send() })
	signIn := []nats.Option{nats.InProcessServer(m.host), own.option, nats.IgnoreAuthErrorAbort(), quiet}
	if m.shared, err = client.Connect("", signIn...); err != nil {
		return err
	}
	if m.own, err = client.Connect("", append(signIn, nats.CustomInboxPrefix(ownInbox))...); err != nil {
		return err
	}
	return m.coordinate(ctx, report, coordinator.Config{
		Monitor: config.Monitor, Namespace: config.Namespace, Lease: config.Lease, Sources: config.Sources, Alone: config.Listen == "",
		Heard: m.host.heard, MaxBytes: config.MaxBytes, TrustSync: true, Disk: m.host, Index: cmp.Or(config.Index, m.folder.index()),
		AcceptLoss: config.AcceptLoss, App: config.App, Ports: config.Ports, Log: config.Log,
	})
}

// openStore changes nothing in a store that is damaged, unless the loss is accepted.
func (m *Mesh) openStore(ctx context.Context, config Config, account string) (*damage.Report, error) {
	report, err := m.folder.inspect(ctx)
	if err == nil && !config.AcceptLoss {
		err = m.folder.refuse(report)
	}
	if err == nil {
		err = m.folder.checkRoom()
	}
	if err == nil && len(report.Problems) > 0 {
		err = m.folder.setAside(report, config.Log)
	}
	if err == nil {
		err = report.Clear()
	}
	if err != nil {
		return nil, err
	}
	return report, m.folder.prepare(account, config.Namespace)
}

func (m *Mesh) coordinate(ctx context.Context, report *damage.Report, config coordinator.Config) (err error) {
	if len(report.Problems) > 0 {
		if err := salvage(ctx, m.own, config, report); err != nil {
			return err
		}
	}
	if m.host.Tally, err = tally.Open(filepath.Join(m.folder.dir, tallyName)); err != nil {
		return err
	}
	if err := errors.Join(m.host.hearRemovals(m.own), m.host.hearRestores(m.own, config.Namespace), m.host.count()); err != nil {
		return err
	}
	m.host.keep(func(cause error) {
		m.abandoned = m.folder.explain(cause)
		m.own.Close()
		m.shared.Close()
	})
	if m.coordinator, err = coordinator.Start(ctx, m.own, config); err != nil {
		return err
	}
	if err := m.host.count(); err != nil { // the streams that have just been made
		return err
	}
	select {
	case <-m.coordinator.Leading():
	case <-ctx.Done():
		return fmt.Errorf("waiting for the coordinator to lead: %w", ctx.Err())
	}
	m.client, err = client.New(m.shared, client.Config{Namespace: config.Namespace})
	return err
}

// Conn is an in-process connection for workers and subscribers. Close closes it. So does a mesh that
// finds its store damaged while it runs, and Close then says why.
func (m *Mesh) Conn() *nats.Conn { return m.shared }

// Client is a client on [Mesh.Conn].
func (m *Mesh) Client() *client.Client { return m.client }

// URL is where other processes reach the mesh, or "" if it does not listen.
func (m *Mesh) URL() string { return m.url }

// Close stops the mesh. Its runs go on when the store is opened again. Stop workers on [Mesh.Conn] first.
func (m *Mesh) Close() error { return m.close() }

func (m *Mesh) shutDown() (err error) {
	if m.coordinator != nil {
		m.coordinator.Close()
	}
	m.shared.Close()
	if m.host != nil {
		err = m.host.close()
	}
	m.own.Close() // last, since the host hears of removals through it
	if m.folder != nil {
		err = errors.Join(m.abandoned, err, m.folder.close())
	}
	return err
}
