package inmemory

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/streams"
)

// stream is a [streams.Stream] over one connection.
type stream struct {
	conn   *Conn
	config *StreamConfig
}

func (s stream) plan(subject string) trip {
	s.conn.net.mu.Lock()
	defer s.conn.net.mu.Unlock()
	return s.conn.plan(subject)
}

// request has serve called with the stream, once all in that is on disk.
func (s stream) request(ctx context.Context, t trip, serve func(l *log, reply func())) error {
	err := s.conn.exchange(ctx, t, func(reply func(error)) {
		s.conn.net.whenSynced(s.config.Name, func(l *log) {
			if l == nil {
				reply(streams.ErrNoStream)
			} else {
				serve(l, func() { reply(nil) })
			}
		})
	})
	return s.explain(err)
}

func (s stream) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("stream %s: %w", s.config.Name, err)
}

// ask is a request that is answered at once. What names it among those that are made at the same time.
func ask[T any](ctx context.Context, s stream, what string, answer func(*log) T) (none T, _ error) {
	var value T
	err := s.request(ctx, s.plan(s.config.Name+" "+what), func(l *log, reply func()) {
		value = answer(l)
		reply()
	})
	if err != nil {
		return none, err
	}
	return value, nil
}

func (s stream) Ensure(ctx context.Context) error {
	n := s.conn.net
	return s.explain(s.conn.exchange(ctx, s.plan(s.config.Name), func(reply func(error)) {
		if n.logs[s.config.Name] == nil {
			n.create(*s.config)
		}
		reply(nil)
	}))
}

func (s stream) State(ctx context.Context) (streams.State, error) {
	return ask(ctx, s, "state", (*log).state)
}

func (s stream) Get(ctx context.Context, q streams.Query) (streams.Message, error) {
	return ask(ctx, s, q.LastFor+q.NextFor, func(l *log) streams.Message { return l.get(q) })
}

func (s stream) Purge(ctx context.Context, filter string, through uint64) error {
	return s.remove(ctx, "purge "+filter, func(l *log) { l.purge(filter, through) })
}

func (s stream) Delete(ctx context.Context, seq uint64) error {
	return s.remove(ctx, "delete", func(l *log) {
		l.removeIf(func(m *streams.Message) bool { return m.Seq == seq })
	})
}

func (s stream) remove(ctx context.Context, what string, do func(*log)) error {
	s.conn.net.mu.Lock()
	s.conn.spring(s.config.Name, nil)
	s.conn.net.mu.Unlock()
	_, err := ask(ctx, s, what, func(l *log) struct{} {
		do(l)
		return struct{}{}
	})
	return err
}

func (s stream) Reset(ctx context.Context, first uint64) error {
	n := s.conn.net
	return s.explain(s.conn.exchange(ctx, s.plan(s.config.Name), func(reply func(error)) {
		n.remove(s.config.Name)
		n.create(*s.config)
		n.logs[s.config.Name].last = max(first, 1) - 1
		reply(nil)
	}))
}

// pageLength is small, so that short histories have several pages too.
const pageLength = 16

func (s stream) Page(ctx context.Context, subject string, from uint64) ([]streams.Message, error) {
	return ask(ctx, s, "page "+subject, func(l *log) (page []streams.Message) {
		for _, m := range l.from(from) {
			if len(page) < pageLength && matches(subject, m.Subject) {
				page = append(page, m)
			}
		}
		d := s.conn.roll(4)
		if len(page) > 0 && s.conn.strikes(&d, l.net.faults.Stale, PageStale, subject) {
			page = page[:d.next()%uint64(len(page))]
		}
		return page
	})
}

func (s stream) Shares(writes int) bool { return writes > 1 }

func (s stream) Append(ctx context.Context, given []streams.Write) []streams.Ack {
	if len(given) == 0 {
		return nil
	}
	c, n := s.conn, s.conn.net
	writes, acks := slices.Clone(given), make([]streams.Ack, len(given))
	n.mu.Lock()
	t := c.plan(slices.MinFunc(writes, func(a, b streams.Write) int { return strings.Compare(a.Subject, b.Subject) }).Subject)
	for i := range writes {
		w := &writes[i]
		w.Header, w.Data, acks[i].Err = maps.Clone(w.Header), bytes.Clone(w.Data), c.check(w.Data)
		if acks[i].Err == nil {
			n.note(Note{Kind: Sent, Conn: c, Stream: s.config.Name, Message: streams.Message{Subject: w.Subject, Header: w.Header, Data: w.Data}})
		}
		c.spring(s.config.Name, w)
		d := c.roll(dice(5).withText(w.Subject)).withData(w.Data)
		if acks[i].Err == nil && len(writes) > 1 && c.strikes(&d, n.faults.Unknown/2, WriteLost, w.Subject) {
			acks[i].Err = s.explain(nats.ErrTimeout)
		}
	}
	s.replicate(t, writes)
	n.mu.Unlock()
	err := s.request(ctx, t, func(l *log, reply func()) {
		var failed, skipping bool
		for i := range writes {
			skipping = skipping || failed && writes[i].Fenced
			if skipping {
				acks[i].Err = streams.ErrSkipped
			} else if acks[i].Err == nil {
				acks[i] = l.add(c, &writes[i])
			}
			failed = failed || acks[i].Err != nil
		}
		l.commit(c, reply)
	})
	if err != nil {
		return slices.Repeat([]streams.Ack{{Err: err}}, len(writes))
	}
	return acks
}

// replicate takes writes that are only a little late to be on their way to the replicas, and so in the way of others.
func (s stream) replicate(t trip, writes []streams.Write) {
	n := s.conn.net
	if l := n.logs[s.config.Name]; l != nil && t.replyLost && t.there > 0 && t.there < 300*n.config.Latency {
		for i := range writes {
			l.inFlight[writes[i].Subject] = n.now() + t.there
		}
	}
}
