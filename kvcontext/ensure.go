package kvcontext

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

func (s *stream) Ensure(ctx context.Context) error {
	if err := s.divide(ctx, s); err != nil {
		return err
	}
	info, err := s.info(ctx)
	if err == nil {
		err = s.adjust(ctx, info.Config)
	}
	if errors.Is(err, streams.ErrNoStream) {
		err = s.create(ctx, 0)
	}
	if err == nil {
		s.unscaled.Store(false)
	}
	return err
}

// wanted returns the stream's settings as they fit this site.
func (s *stream) wanted() jetstream.StreamConfig {
	config := s.config
	config.Replicas = int(s.replicas.Load())
	config.AllowDirect = config.AllowDirect || s.narrow
	if config.Replicas > 1 {
		config.PersistMode = jetstream.DefaultPersistMode // the only one that they can have
	}
	if s.account.Limits.MaxConsumers > 0 {
		config.MaxConsumers = -1 // which leaves it to the account
	}
	if shares := s.shares.Load(); shares != nil {
		s.limit(&config, (*shares)[s])
	}
	return config
}

func (s *stream) Reset(ctx context.Context, first uint64) error {
	if err := s.divide(ctx, s); err != nil {
		return err
	}
	if disk := s.options.Disk; disk != nil {
		done, err := disk.Deleting(s.config.Name)
		defer done()
		if err != nil {
			return s.explain(err)
		}
	}
	for {
		if err := s.explain(s.js.DeleteStream(ctx, s.config.Name)); err != nil && !errors.Is(err, streams.ErrNoStream) {
			return err
		}
		if err := s.create(ctx, first); err != nil {
			return err
		}
		// Another may have made it in between.
		if state, err := s.State(ctx); err != nil || state.Last+1 >= first {
			return err
		}
	}
}

func (s *stream) create(ctx context.Context, first uint64) error {
	config := s.wanted()
	config.FirstSeq = first
	if config.Retention == jetstream.WorkQueuePolicy {
		// A worker's late ack to a lost queue must match nothing in the next.
		config.FirstSeq = uint64(schemas.TimeOf(time.Now()))
	}
	switch _, err := s.js.CreateStream(ctx, config); {
	case errors.Is(err, jetstream.ErrStreamNameAlreadyInUse):
		return nil
	case hasCode(err, codeNoCluster) && s.guessed && config.Replicas > 1:
		s.replicas.Store(1)
		return s.create(ctx, first)
	default:
		return s.explainSetting(err)
	}
}

// adjust changes what must change in a stream that exists. It returns [ErrNoStream] if the stream is to be made anew.
func (s *stream) adjust(ctx context.Context, config jetstream.StreamConfig) error {
	wanted := s.wanted()
	scale := s.unscaled.Load() && config.Replicas != wanted.Replicas
	if scale && config.PersistMode != wanted.PersistMode { // which cannot be changed
		return cmp.Or(s.explain(s.js.DeleteStream(ctx, config.Name)), streams.ErrNoStream)
	}
	if scale {
		config.Replicas = wanted.Replicas
	}
	if !scale && config.MaxMsgSize != closed && (config.AllowDirect || !s.narrow) {
		return nil
	}
	config.AllowDirect = config.AllowDirect || s.narrow
	return s.update(ctx, opened(config))
}

func (s *stream) update(ctx context.Context, config jetstream.StreamConfig) error {
	if most := s.account.Limits.MaxConsumers; most > 0 && config.MaxConsumers > most {
		config.MaxConsumers = -1
	}
	if disk := s.options.Disk; disk != nil {
		s.updating.Lock()
		defer s.updating.Unlock()
		if err := disk.Updating(s.config.Name); err != nil {
			return s.explain(err)
		}
	}
	_, err := s.js.UpdateStream(ctx, config)
	return s.explainSetting(err)
}
