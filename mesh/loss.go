package mesh

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/mesh/internal/damage"
	"github.com/stagebell/stagebell/mesh/internal/tally"
)

// ErrDamaged reports a store that has lost acknowledged writes, or fails a checksum. See [Config.AcceptLoss].
var ErrDamaged = errors.New("it is damaged")

func (f *folder) inspect(ctx context.Context) (*damage.Report, error) {
	claims, err := tally.Read(filepath.Join(f.dir, tallyName))
	if err != nil {
		return nil, err
	}
	return damage.Check(ctx, f.dir, claims)
}

func (f *folder) refuse(report *damage.Report) error {
	if len(report.Problems) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s. Put back a copy of the store, or go on without what is lost: stagebell serve --accept-loss --data %s", ErrDamaged, report, f.dir)
}

func (f *folder) setAside(report *damage.Report, log zerolog.Logger) error {
	parent := filepath.Join(f.dir, damagedName)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	to, err := os.MkdirTemp(parent, time.Now().UTC().Format("20060102T150405Z-"))
	if err == nil {
		err = report.SetAside(to)
	}
	if err != nil {
		return fmt.Errorf("copying the damaged files: %w", err)
	}
	for _, problem := range report.Problems {
		log.Warn().Str("copies", to).Msg("accepting a loss: " + problem.String())
	}
	return nil
}

// salvage readies a store whose loss has been accepted for its coordinator.
func salvage(ctx context.Context, nc *nats.Conn, config coordinator.Config, report *damage.Report) error {
	js, err := jetstream.New(nc)
	if err == nil {
		err = coordinator.Salvage(ctx, nc, config)
	}
	for stream, reached := range report.Reached {
		if err == nil {
			err = skipTo(ctx, js, stream, reached)
		}
	}
	if err != nil {
		return fmt.Errorf("going on after the loss: %w", err)
	}
	return nil
}

// skipTo uses up the sequences of a stream's lost last messages. Records know a start, an answer or a definition
// by its sequence, and would take a new one that had it again for the old.
func skipTo(ctx context.Context, js jetstream.JetStream, name string, reached uint64) error {
	stream, err := js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) { // it was another program's
		return nil
	} else if err != nil {
		return err
	}
	info := stream.CachedInfo()
	switch {
	case info.State.LastSeq >= reached || len(info.Config.Subjects) == 0:
		return nil
	case info.State.Msgs == 0:
		return stream.Purge(ctx, jetstream.WithPurgeSequence(reached+1))
	}
	const token = "=lost" // no name has it
	subject := strings.NewReplacer("*", token, ">", token).Replace(info.Config.Subjects[0])
	for seq := info.State.LastSeq + 1; seq <= reached; seq++ {
		_, err := js.Publish(ctx, subject, nil)
		if err == nil && !strings.Contains(subject, token) {
			err = stream.DeleteMsg(ctx, seq)
		}
		if err != nil {
			return err
		}
	}
	if !strings.Contains(subject, token) {
		return nil
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
}
