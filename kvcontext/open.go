package kvcontext

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/subjects"
)

// requestTimeout is how long JetStream may take to answer.
const requestTimeout = 2 * time.Second

// Options are the settings of a namespace's streams.
type Options struct {
	// Replicas, if not 0, is given to every stream, also to one that exists. Otherwise a mesh keeps its
	// number, and a new one has three in a cluster.
	Replicas int
}

// Open returns a namespace's streams on a server. It makes none: see [Inbox.Ensure].
func Open(ctx context.Context, nc *nats.Conn, ns subjects.Namespace, options Options) (*Streams, error) {
	if err := checkServer(nc.ConnectedServerVersion()); err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	replicas, err := chooseReplicas(ctx, &stream{nc: nc, js: js, config: jetstream.StreamConfig{Name: ns.RunStream()}}, options.Replicas)
	if err != nil {
		return nil, err
	}
	open := func(config jetstream.StreamConfig) *stream {
		config.Replicas = replicas
		s := &stream{nc: nc, js: js, ns: ns, config: config}
		s.unscaled.Store(options.Replicas != 0)
		return s
	}
	meta := open(metaConfig(ns))
	meta.urgent = true
	return &Streams{
		Runs: open(runsConfig(ns)), Memory: open(memoryConfig(ns)), Meta: meta, Values: open(valuesConfig(ns)),
		Catalog: open(catalogConfig(ns)), Outbox: open(outboxConfig(ns)), Refused: open(refusedConfig(ns)),
		Inbox: open(inboxConfig(ns)), Queue: queue{open(queueConfig(ns, replicas))},
	}, nil
}

func chooseReplicas(ctx context.Context, runs *stream, wanted int) (int, error) {
	clustered := runs.nc.ConnectedClusterName() != ""
	if wanted > 1 && !clustered {
		return 0, fmt.Errorf("%w: %d replicas need a cluster, and this server is in none", ErrIncompatible, wanted)
	}
	if wanted != 0 {
		return wanted, nil
	}
	state, err := runs.State(ctx)
	switch {
	case err == nil:
		return state.Replicas, nil
	case !errors.Is(err, ErrNoStream):
		return 0, fmt.Errorf("is JetStream enabled? %w", err)
	case clustered:
		return 3, nil
	}
	return 1, nil
}

func checkServer(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return nats.ErrDisconnected
	}
	if major < 2 || major == 2 && minor < 15 {
		return fmt.Errorf("%w: the NATS server is version %s, and Stagebell needs 2.15 or later", ErrIncompatible, version)
	}
	return nil
}
