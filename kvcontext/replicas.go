package kvcontext

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

func (s *Store) presentReplicas(ctx context.Context) (int, error) {
	records, err := s.Info(ctx, s.ns.RunStream())
	switch {
	case err == nil:
		return records.Config.Replicas, nil
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		return 0, fmt.Errorf("is JetStream enabled? %w", err)
	case s.nc.ConnectedClusterName() != "":
		return 3, nil
	}
	return 1, nil
}

// scale gives the store's number of replicas to every stream that has another.
func (s *Store) scale(ctx context.Context) error {
	names := []string{"KV_" + s.ns.MetaBucket(), s.ns.SummonStream()}
	for _, config := range s.ns.Streams(s.replicas) {
		names = append(names, config.Name)
	}
	for _, name := range names {
		info, err := s.Info(ctx, name)
		if err != nil {
			return err
		}
		config := info.Config
		switch {
		case config.Replicas == s.replicas:
			continue
		case name == s.ns.SummonStream(): // its settings depend on the number, and records rebuild it
			if err = s.js.DeleteStream(ctx, name); err == nil {
				err = s.Prepare(ctx)
			}
		default:
			config.Replicas = s.replicas
			_, err = s.js.UpdateStream(ctx, config)
		}
		if err != nil {
			return fmt.Errorf("giving stream %s %d replicas: %w", name, s.replicas, err)
		}
	}
	return nil
}
