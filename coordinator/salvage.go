package coordinator

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/subjects"
)

// Salvage lets a coordinator start on a store that has lost messages. It makes the missing streams, stores again the
// definitions that the config's sources give, and deletes each apply that still cannot be read. No coordinator may be running.
func Salvage(ctx context.Context, nc *nats.Conn, config Config) error {
	ns, err := subjects.Parse(config.Namespace)
	if err != nil {
		return err
	}
	streams, err := kvcontext.Open(ctx, nc, ns, kvcontext.Options{MaxBytes: config.MaxBytes})
	if err != nil {
		return err
	}
	tasks := task.NewGroup(ctx, config.Log)
	defer tasks.End(nil)
	s := store.New(tasks, streams, ns)
	if err := s.Prepare(ctx); err != nil {
		return err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	entries, err := js.Stream(ctx, topology.CatalogStream(ns))
	if err != nil {
		return err
	}
	return catalog.New(s, ns).Salvage(ctx, config.Sources, func(version uint64) error {
		config.Log.Warn().Uint64("apply", version).Msg("the definitions of an apply are lost")
		return entries.DeleteMsg(ctx, version)
	})
}

func (c *Coordinator) acceptLoss(ctx context.Context) error {
	gaps, err := c.store.AcceptLoss(ctx)
	for _, gap := range gaps {
		c.config.Log.Warn().Stringer("entries", gap).Msg("going on without what the archive has lost")
	}
	return err
}
