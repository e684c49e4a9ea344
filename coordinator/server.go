package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/syncing"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/subjects"
)

// openServer returns a namespace's streams on a real server, if that is a safe place for them.
func openServer(ctx context.Context, nc *nats.Conn, ns subjects.Namespace, config Config) (*kvcontext.Streams, error) {
	streams, err := kvcontext.Open(ctx, nc, ns, kvcontext.Options{
		Domain: config.Domain, Replicas: config.Replicas, MaxBytes: config.MaxBytes, Disk: config.Disk,
		Setback: task.NewGroup(context.WithoutCancel(ctx), config.Log).Setback,
	})
	if err != nil {
		return nil, err
	}
	_, err = streams.Meta.State(ctx)
	fresh := errors.Is(err, kvcontext.ErrNoStream)
	if fresh {
		err = checkAlone(ctx, nc, ns, streams)
	}
	if err != nil {
		return nil, err
	}
	check := syncing.Check{Monitors: config.ServerMonitors, Conn: nc, Domain: streams.Domain, Log: config.Log}
	return streams, check.Run(ctx, fresh && !config.TrustSync)
}

// checkAlone refuses a new mesh whose subjects are those of a mesh on another JetStream, as across a leaf link.
func checkAlone(ctx context.Context, nc *nats.Conn, ns subjects.Namespace, streams *kvcontext.Streams) error {
	if _, err := bus.Request(ctx, bus.NATS(nc), ns.API(subjects.APIShow), nil, time.Second); err != nil {
		return nil // nobody answers
	}
	_, err := streams.Meta.State(ctx) // the other may have made it just now
	if errors.Is(err, kvcontext.ErrNoStream) {
		return fmt.Errorf("%w: a coordinator of namespace %s answers, and its streams are not on this server's JetStream: "+
			"behind a leaf node, name their domain with --js-domain", kvcontext.ErrIncompatible, ns)
	}
	return err
}
