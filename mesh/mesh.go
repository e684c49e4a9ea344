// Package mesh runs a NATS server and a coordinator in one process, on a store folder.
// Whatever it acknowledges has been synced to disk.
package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/schemas"
)

// Config describes a mesh. Its zero value is one that only this process can reach, and that keeps nothing after Close.
type Config struct {
	// Dir is the store. Only one process at a time may open it. Empty is a temporary one.
	Dir string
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
	// Sources are applied before anything is answered.
	Sources []schemas.Source
	// Monitor, if set, is one from package telemetry/metrics.
	Monitor observe.Monitor
	Log     zerolog.Logger
}

// Mesh is a running server and coordinator.
type Mesh struct {
	folder      *folder
	server      *server.Server
	own, shared *nats.Conn
	coordinator *coordinator.Coordinator
	client      *client.Client
	url         string
	guarded     bool
	close       func() error
}

// Start returns once the mesh takes work. Ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Mesh, error) {
	m := new(Mesh)
	m.close = sync.OnceValue(m.shutDown)
	if err := m.start(ctx, config); err != nil {
		return nil, errors.Join(err, m.Close())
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
	m.guarded = own.option != nil
	if options.TLSConfig == nil && config.Listen != "" && !loopback(options.Host) {
		config.Log.Warn().Msg("listening beyond loopback without TLS: the network can read and change what is sent")
	}
	if m.folder, err = openFolder(config.Dir); err != nil {
		return err
	}
	if err := m.folder.giveTo(own.account, config.Namespace); err != nil {
		return fmt.Errorf("the store %s: %w", m.folder.dir, err)
	}
	options.StoreDir = m.folder.dir
	if m.server, err = startServer(options, config.Log); err != nil {
		return err
	}
	if config.Listen != "" {
		m.url = m.server.ClientURL()
	}
	// The coordinator has a connection of its own, so that a busy worker does not hold up its commits.
	for _, nc := range []**nats.Conn{&m.own, &m.shared} {
		if *nc, err = client.Connect("", nats.InProcessServer(m.server), own.option); err != nil {
			return err
		}
	}
	account, err := m.server.LookupAccount(cmp.Or(own.account, server.DEFAULT_GLOBAL_ACCOUNT))
	if err != nil {
		return err
	}
	m.coordinator, err = coordinator.Start(ctx, m.own, coordinator.Config{
		Monitor: config.Monitor, Namespace: config.Namespace, Lease: config.Lease, Sources: config.Sources, Alone: config.Listen == "",
		Heard: account.SubscriptionInterest, MaxBytes: config.MaxBytes, TrustSync: true, Log: config.Log,
	})
	if err != nil {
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

// Conn is an in-process connection for workers and subscribers. Close closes it.
func (m *Mesh) Conn() *nats.Conn { return m.shared }

// Client is a client on [Mesh.Conn].
func (m *Mesh) Client() *client.Client { return m.client }

// URL is where other processes reach the mesh, or "" if it does not listen.
func (m *Mesh) URL() string { return m.url }

// HasCredentials reports whether other processes must sign in. If so, whatever offers [Mesh.Client] to
// others must ask for credentials too.
func (m *Mesh) HasCredentials() bool { return m.guarded }

// Advance is for tests: see package mesh/meshtest.
func (m *Mesh) Advance(ctx context.Context, d time.Duration) error {
	return m.coordinator.Advance(ctx, d)
}

// Close stops the mesh. Its runs go on when the store is opened again. Stop workers on [Mesh.Conn] first.
func (m *Mesh) Close() error { return m.close() }

func (m *Mesh) shutDown() error {
	if m.coordinator != nil {
		m.coordinator.Close()
	}
	m.own.Close()
	m.shared.Close()
	if m.server != nil {
		m.server.Shutdown()
		m.server.WaitForShutdown()
	}
	if m.folder == nil {
		return nil
	}
	return m.folder.close()
}
