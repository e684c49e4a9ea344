package kvcontext

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/schemas"
)

// Seen is a revision as a watch sees it. It may not be synced yet: act on it only after its commit is
// acknowledged, or after reading it.
type Seen struct {
	Run    string // empty if the key is no run id
	Seq    uint64
	Head   Head
	Headed bool // else it was written by some other program
}

const (
	// liveBuffer is more revisions than can be in flight. Any that do not fit are read like other gaps.
	liveBuffer = 1 << 15
	// quietCheck is how soon the watch looks for revisions that it has not been told of.
	quietCheck = 250 * time.Millisecond
)

// Watch calls see for every revision from a sequence on, in order and once each, until ctx ends.
//
// The stream republishes each revision's headers as it stores it, and whatever does not arrive that way is read.
// A consumer alone would do, but a server keeps every block that is read in memory for ten seconds.
func (s *Store) Watch(ctx context.Context, next uint64, see func(Seen)) error {
	s.committed.Store(0) // the stream may be a new one
	live := make(chan *nats.Msg, liveBuffer)
	sub, err := s.nc.ChanSubscribe(s.ns.Revision(">"), live)
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only once the connection has closed
	catchUp := func(to uint64) (err error) {
		if to >= next {
			err = s.through(ctx, s.ns.RunStream(), jetstream.ConsumerConfig{HeadersOnly: true}, next, to, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
				see(seen(msg.Subject(), msg.Headers(), meta.Sequence.Stream))
				next = meta.Sequence.Stream + 1
				return true
			})
			next = max(next, to+1)
		}
		return err
	}
	if info, failed := s.Info(ctx, s.ns.RunStream()); failed == nil {
		err = catchUp(info.State.LastSeq)
	}
	check := time.NewTicker(quietCheck)
	defer check.Stop()
	for checked, asked := next, time.Now(); err == nil; {
		select {
		case msg := <-live:
			if seq := republished(msg); seq >= next {
				if err = catchUp(seq - 1); err == nil && seq == next {
					see(seen(msg.Subject, msg.Header, seq))
					next++
				}
			}
		case <-check.C:
			if quiet := checked == next && len(live) == 0; quiet && s.committed.Load() >= next {
				err = catchUp(s.committed.Load())
			} else if quiet && time.Since(asked) > heartbeat {
				if info, failed := s.Info(ctx, s.ns.RunStream()); failed == nil && len(live) == 0 {
					err = catchUp(info.State.LastSeq)
				}
				asked = time.Now()
			}
			checked = next
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// republished returns a revision's sequence. The server's header comes after any that the writer set.
func republished(msg *nats.Msg) (seq uint64) {
	if values := msg.Header[jetstream.SequenceHeader]; len(values) > 0 {
		seq, _ = strconv.ParseUint(values[len(values)-1], 10, 64)
	}
	return seq
}

// Scan calls see for at least the newest revision of every run that was written up to a sequence.
func (s *Store) Scan(ctx context.Context, through uint64, see func(Seen)) error {
	config := jetstream.ConsumerConfig{HeadersOnly: true, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, FilterSubject: s.ns.Record(">")}
	return s.through(ctx, s.ns.RunStream(), config, 0, through, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
		see(seen(msg.Subject(), msg.Headers(), meta.Sequence.Stream))
		return true
	})
}

// seen takes a record's subject or a revision's: in both, the key follows the second dot.
func seen(subject string, header nats.Header, seq uint64) Seen {
	_, rest, _ := strings.Cut(subject, ".")
	_, run, _ := strings.Cut(rest, ".")
	if schemas.CheckName("run id", run) != nil {
		return Seen{Seq: seq}
	}
	head, headed := parseHead(header.Get(headHeader))
	return Seen{Run: run, Seq: seq, Head: head, Headed: headed}
}
