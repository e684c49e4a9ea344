package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/appstreams"
	"github.com/stagebell/stagebell/coordinator/internal/syncing"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/subjects"
)

// openServer returns a namespace's streams on a real server, if that is a safe place for them.
func openServer(ctx context.Context, nc *nats.Conn, ns subjects.Namespace, config Config) (*streams.Streams, error) {
	opened, err := kvcontext.Open(ctx, nc, ns, kvcontext.Options{
		Domain: config.Domain, Replicas: config.Replicas, MaxBytes: config.MaxBytes, Disk: config.Disk,
		Setback: task.NewGroup(context.WithoutCancel(ctx), config.Log).Setback,
	})
	if err != nil {
		return nil, err
	}
	opened.App = appstreams.Server{Conn: config.App}
	if config.App == nc {
		opened.App = appstreams.Server{Conn: nc, Domain: config.Domain}
	}
	_, err = opened.Meta.State(ctx)
	fresh := errors.Is(err, streams.ErrNoStream)
	if fresh {
		err = checkAlone(ctx, nc, ns, opened)
	}
	if err != nil {
		return nil, err
	}
	check := syncing.Check{Monitors: config.ServerMonitors, Conn: nc, Domain: opened.Domain, Log: config.Log}
	return opened, check.Run(ctx, fresh && !config.TrustSync)
}

// checkAlone refuses a new mesh whose subjects are those of a mesh on another JetStream, as across a leaf link.
func checkAlone(ctx context.Context, nc *nats.Conn, ns subjects.Namespace, opened *streams.Streams) error {
	if _, err := bus.Request(ctx, bus.NATS(nc), topology.API(ns, topology.APIShow), nil, time.Second); err != nil {
		return nil // nobody answers
	}
	_, err := opened.Meta.State(ctx) // the other may have made it just now
	if errors.Is(err, streams.ErrNoStream) {
		return fmt.Errorf("%w: a coordinator of namespace %s answers, and its streams are not on this server's JetStream: "+
			"behind a leaf node, name their domain with --js-domain", streams.ErrIncompatible, ns)
	}
	return err
}
