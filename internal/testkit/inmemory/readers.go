package inmemory

import (
	"context"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// reader hears of each message that is added to a stream of some name, before it is synced.
type reader struct{ tell func(streams.Message) }

func (s stream) read(tell func(streams.Message)) (stop func()) {
	n, name, r := s.conn.net, s.config.Name, &reader{tell}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.readers[name] = append(n.readers[name], r)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.readers[name] = slices.DeleteFunc(n.readers[name], func(other *reader) bool { return other == r })
	}
}

func (s stream) Listen(bool) (func(context.Context, <-chan time.Time) *streams.Message, func(), error) {
	c, n := s.conn, s.conn.net
	lane, more := dice(6).withText(s.config.Name), make(chan struct{}, 1)
	var waiting []streams.Message
	stop := s.read(func(m streams.Message) {
		d := c.roll(lane).with(m.Seq)
		if c.strikes(&d, n.faults.Gap, ListenGap, m.Subject) {
			return
		}
		c.down(lane, 0, func(arrived bool) {
			if arrived {
				waiting = append(waiting, streams.Message{Subject: m.Subject, Header: m.Header, Seq: m.Seq})
				task.Signal(more)
			}
		})
	})
	next := func(ctx context.Context, wake <-chan time.Time) *streams.Message {
		for {
			n.mu.Lock()
			if len(waiting) > 0 {
				m := &waiting[0]
				waiting = waiting[1:]
				n.mu.Unlock()
				return m
			}
			n.mu.Unlock()
			select {
			case <-more:
			case <-wake:
				return nil
			case <-ctx.Done():
				return nil
			}
		}
	}
	return next, stop, nil
}

// idleAfter is when [streams.Inbox.Follow] says that nothing has come.
const idleAfter = time.Second

func (s stream) Follow(ctx context.Context, from streams.Cursor, take func(*streams.Message) bool) error {
	more := make(chan struct{}, 1)
	defer s.read(func(streams.Message) { task.Signal(more) })()
	idle := time.NewTimer(idleAfter)
	defer idle.Stop()
	for {
		found, err := s.fetch(ctx, from)
		if err != nil {
			if err := task.Pause(ctx); err != nil {
				return err
			}
			continue
		}
		for i := range found {
			from.From, from.Newest = found[i].Seq+1, false
			if !take(&found[i]) {
				return nil
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		for fresh := false; !fresh; {
			idle.Reset(idleAfter)
			select {
			case <-more:
				fresh = true
			case <-ctx.Done():
				return ctx.Err()
			case <-idle.C:
				s.conn.thaw(7)
				if !take(nil) {
					return nil
				}
			}
		}
	}
}

// fetch returns all that a cursor has yet to take, synced or not.
func (s stream) fetch(ctx context.Context, from streams.Cursor) ([]streams.Message, error) {
	var found []streams.Message
	err := s.conn.exchange(ctx, s.plan(s.config.Name+" follow"), func(reply func(error)) {
		l := s.conn.net.logs[s.config.Name]
		if l == nil {
			reply(streams.ErrNoStream)
			return
		}
		found = l.following(from)
		reply(nil)
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (l *log) following(from streams.Cursor) (found []streams.Message) {
	newest := map[string]uint64{}
	if from.Newest {
		from.From, from.Filters = 0, nil
		for i := range l.messages {
			newest[l.messages[i].Subject] = l.messages[i].Seq
		}
	}
	for _, m := range l.from(from.From) {
		if m.Seq < newest[m.Subject] || from.Filters != nil && !matchesAny(from.Filters, m.Subject) {
			continue
		}
		if from.HeadersOnly {
			m.Data = nil
		}
		found = append(found, m)
	}
	return found
}
