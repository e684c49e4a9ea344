package triggers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

// The limits on a message, with which it fits in one of a stream.
const (
	MaxBodyBytes   = 960 << 10
	MaxHeaderBytes = 32 << 10
)

// Tray stores the messages that come for triggers. Any coordinator has one, whether it leads or not.
type Tray struct {
	store    *store.Store
	ns       subjects.Namespace
	appender store.Appender
}

// NewTray returns one that works until tasks end.
func NewTray(tasks *task.Group, s *store.Store, ns subjects.Namespace) *Tray {
	return &Tray{s, ns, store.NewAppender(tasks, s.Triggers)}
}

// Message is one for a trigger of a machine. The tray gives it its time.
type Message struct {
	Machine string
	stored.Delivery
}

// CheckSize returns why a message is too large, if it is.
func CheckSize(d *stored.Delivery) error {
	const overhead = 8 // of a header, when it is packed
	headers := len(d.Subject)
	for name, value := range d.Headers {
		headers += len(name) + len(value) + overhead
	}
	switch {
	case len(d.Body) > MaxBodyBytes:
		return fmt.Errorf("the body has %d bytes, and the limit is %d KiB", len(d.Body), MaxBodyBytes>>10)
	case headers > MaxHeaderBytes:
		return fmt.Errorf("the headers are larger than the limit of %d KiB", MaxHeaderBytes>>10)
	}
	return nil
}

// Put returns once messages are on disk, with the sequence of the last. It may be repeated. One that is too large is
// kept only to be refused.
func (t *Tray) Put(ctx context.Context, messages ...Message) (last uint64, _ error) {
	if len(messages) == 0 {
		return 0, nil
	}
	writes := make([]streams.Write, len(messages))
	for i, m := range messages {
		if err := CheckSize(&m.Delivery); err != nil {
			const sample = 4 << 10
			m.Fault, m.Subject, m.Headers, m.Body = err.Error(), codec.Cut(m.Subject, sample), nil, m.Body[:min(len(m.Body), sample)]
		}
		writes[i] = streams.Write{Subject: topology.Arrived(t.ns, m.Machine), Data: codec.Pack(&m.Delivery)}
	}
	seqs, err := t.appender.Append(ctx, writes...)
	if errors.Is(err, streams.ErrNoStream) {
		if err = t.store.PrepareTriggers(ctx); err == nil {
			seqs, err = t.appender.Append(ctx, writes...)
		}
	}
	return slices.Max(seqs), err
}
