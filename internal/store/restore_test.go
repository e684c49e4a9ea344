package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
)

// undeleted is a stream that is not empty, and whose server does not answer a request to delete it.
type undeleted struct {
	streams.Stream
	asked func()
}

func (undeleted) State(context.Context) (streams.State, error) {
	return streams.State{Messages: 1, Last: 1}, nil
}

func (s undeleted) Reset(context.Context, uint64) error {
	s.asked()
	return nats.ErrTimeout
}

func TestARestoreWaitsOutAnyDeletionThatIsNotAnswered(t *testing.T) {
	s := open(t).store
	var empty bytes.Buffer
	zipped := gzip.NewWriter(&empty)
	fmt.Fprintln(zipped, backupMagic+fmt.Sprint(stored.Format))
	backup, err := (*Restorer)(nil), zipped.Close()
	if err == nil {
		backup, err = OpenBackup(bytes.NewReader(empty.Bytes()))
	}
	if err != nil {
		t.Fatal(err)
	}
	for name, stream := range map[string]*streams.Stream{"archive": &s.Archive.Stream, "receipts": &s.Receipts} {
		ctx, cancel := context.WithCancel(t.Context())
		sound := *stream
		*stream = undeleted{sound, func() { time.AfterFunc(100*time.Millisecond, cancel) }}
		if err := backup.Restore(ctx, s, func() error { return nil }); !errors.Is(err, nats.ErrTimeout) || ctx.Err() == nil {
			t.Errorf("with the %s, the restore could be tried again at once: %v", name, err)
		}
		*stream = sound
	}
}
