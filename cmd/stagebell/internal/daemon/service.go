// Package daemon is the processes that run until they are stopped: a coordinator, with or without
// its own server, and a worker.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/gateway"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Service is what every kind of process needs. Each logs "ready" once, with its server's URL.
type Service struct {
	Namespace   string
	Handlers    agents.Handlers
	Entries     map[string]string // the hash of each handler's entry
	Concurrency int               // for each agent
	// Sources, Lease and MaxBytes are for a coordinator.
	Sources  []schemas.Source
	Lease    time.Duration
	MaxBytes int64
	// Page, unless it is nil, gets the mesh once a coordinator is up.
	Page *gateway.Server
	// Ports gets a coordinator's doors on HTTP.
	Ports *web.Ports
	// Doors configures MCP and A2A, which are on the page's port.
	Doors doors.Config
	// Listening, if set, is told the URL of an embedded server once its mesh takes work.
	Listening func(url string) error
	// App, unless it is nil, is the connection for nats agents and triggers.
	App *nats.Conn
	Log zerolog.Logger
}

// servePatience is how long a coordinator that is told to stop waits for the mesh to take a result. It outlasts a takeover.
const servePatience = 10 * time.Second

// Embedded runs a server, a coordinator and the agents. Config has the server's part.
func (s Service) Embedded(stop agents.Stop, config mesh.Config) error {
	config.Namespace, config.Lease, config.Sources, config.Log = s.Namespace, s.Lease, s.Sources, s.Log
	config.Monitor, config.MaxBytes, config.App, config.Ports = s.monitor(), s.MaxBytes, s.App, s.Ports
	boundMemory()
	go tendMemory(stop.Drain)
	m, err := s.startMesh(stop.Drain, config)
	if err != nil {
		return unlessStopped(stop, err)
	}
	if err = s.attachPage(m.Conn()); err == nil && s.Listening != nil {
		err = s.Listening(m.URL())
	}
	if err != nil {
		return errors.Join(err, m.Close())
	}
	drain, closed := context.WithCancel(stop.Drain)
	defer closed()
	m.Conn().SetClosedHandler(func(*nats.Conn) { closed() })
	err = s.work(agents.Stop{Drain: drain, Abort: stop.Abort}, m.Conn(), m.URL(), servePatience)
	return cmp.Or(m.Close(), err)
}

// startMesh tries again for as long as the disk is full.
func (s Service) startMesh(ctx context.Context, config mesh.Config) (*mesh.Mesh, error) {
	for told := false; ; told = true {
		began := time.Now()
		m, err := mesh.Start(ctx, config)
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			return m, err
		}
		if !told {
			s.Log.Error().Err(err).Msg("waiting for room on the disk")
		}
		if err := task.Sleep(ctx, time.Second+time.Since(began)); err != nil { // each try reads the whole store
			return nil, err
		}
	}
}

// Coordinator runs a coordinator and the agents on someone else's server, once that is up. Config has the
// server's part.
func (s Service) Coordinator(stop agents.Stop, target Target, config coordinator.Config) error {
	config.Namespace, config.Lease, config.Sources, config.MaxBytes, config.Log = s.Namespace, s.Lease, s.Sources, s.MaxBytes, s.Log
	config.App, config.Ports = s.App, s.Ports
	config.Monitor = s.monitor() // first, so that the probes answer while the server is awaited
	boundMemory()
	go tendMemory(stop.Drain)
	nc, err := target.await(stop.Drain, s.Log)
	if err != nil {
		return unlessStopped(stop, err)
	}
	defer nc.Close()
	c, err := coordinator.Start(stop.Drain, nc, config)
	if err != nil {
		return unlessStopped(stop, err)
	}
	defer c.Close()
	if err := s.attachPage(nc); err != nil {
		return err
	}
	return s.work(stop, nc, urlOf(nc), servePatience)
}

// Worker runs only the agents, once the server is up.
func (s Service) Worker(stop agents.Stop, target Target) error {
	boundMemory()
	nc, err := target.await(stop.Drain, s.Log)
	if err != nil {
		return unlessStopped(stop, err)
	}
	defer nc.Close()
	if err := bus.CheckPayload(nc); err != nil {
		return err
	}
	return s.work(stop, nc, urlOf(nc), 0)
}

func (s Service) work(stop agents.Stop, nc *nats.Conn, url string, patience time.Duration) error {
	defer context.AfterFunc(stop.Drain, func() {
		s.Log.Info().Msg("stopping once the running calls have finished; a second signal cancels them")
	})()
	config := stageworker.Config{Namespace: s.Namespace, Concurrency: s.Concurrency, Patience: patience, Entries: s.Entries, Log: s.Log}
	return s.Handlers.Serve(stop, nc, s.App, config, func() {
		line := s.Log.Info().Str("url", url)
		if len(s.Handlers) > 0 {
			line = line.Str("agents", strings.Join(slices.Sorted(maps.Keys(s.Handlers)), ","))
		}
		line.Msg("ready")
	})
}

// unlessStopped drops the error of a start that was cut short on request.
func unlessStopped(stop agents.Stop, err error) error {
	if stop.Drain.Err() != nil {
		return nil
	}
	return err
}
