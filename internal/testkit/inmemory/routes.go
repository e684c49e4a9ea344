package inmemory

import (
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// route is a node in the tree of subjects' tokens, with those who listen there.
type route struct {
	next          map[string]*route
	one, rest     *route // for * and >
	subscriptions []*subscription
	stream        *log
}

// at returns the node of a subject, which may have wildcards.
func (r *route) at(subject string) *route {
	for token := range strings.SplitSeq(subject, ".") {
		next := r.next[token]
		if next == nil {
			next = new(route)
			if r.next == nil {
				r.next = map[string]*route{}
			}
			r.next[token] = next
		}
		switch token {
		case "*":
			r.one = next
		case ">":
			r.rest = next
		}
		r = next
	}
	return r
}

func (r *route) each(subjects []string, visit func(*route)) {
	for _, subject := range subjects {
		visit(r.at(subject))
	}
}

// match visits the nodes that a message's subject reaches.
func (r *route) match(subject string, visit func(*route)) {
	if r.rest != nil {
		visit(r.rest)
	}
	token, rest, more := strings.Cut(subject, ".")
	for _, next := range [...]*route{r.next[token], r.one} {
		if next != nil && more {
			next.match(rest, visit)
		} else if next != nil {
			visit(next)
		}
	}
}

// matches reports whether a subject fits a filter.
func matches(filter, subject string) bool {
	if !strings.ContainsAny(filter, "*>") {
		return filter == subject
	}
	for {
		want, filterRest, filterMore := strings.Cut(filter, ".")
		token, rest, more := strings.Cut(subject, ".")
		switch {
		case want == ">":
			return true
		case want != "*" && want != token, more != filterMore:
			return false
		case !more:
			return true
		}
		filter, subject = filterRest, rest
	}
}

func matchesAny(filters []string, subject string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return matches(filter, subject) })
}

// arrive takes a client's message at the server.
func (n *Network) arrive(from *Conn, m *nats.Msg) {
	heard := n.serveQueue(m)
	n.routes.match(m.Subject, func(r *route) {
		if r.stream != nil {
			r.stream.capture(from, m)
			heard = true
		}
		heard = r.deliver(m) || heard
	})
	if !heard {
		n.answer(m.Reply, nats.Header{"Status": {"503"}}, nil)
	}
}

// answer sends the server's own reply, if one is wanted.
func (n *Network) answer(to string, header nats.Header, data []byte) {
	if to != "" {
		n.deliver(to, &nats.Msg{Subject: to, Header: header, Data: data})
	}
}

func (n *Network) deliver(to string, m *nats.Msg) {
	n.routes.match(to, func(r *route) { r.deliver(m) })
}

// wanted reports whether anyone listens on a subject.
func (n *Network) wanted(subject string) (wanted bool) {
	n.routes.match(subject, func(r *route) {
		wanted = wanted || slices.ContainsFunc(r.subscriptions, (*subscription).known)
	})
	return wanted
}

func (r *route) deliver(m *nats.Msg) (heard bool) {
	for _, s := range r.subscriptions {
		if s.known() {
			s.send(m)
			heard = true
		}
	}
	return heard
}

// subscription calls its handler from a goroutine of its own, which it has from its first message on.
type subscription struct {
	conn   *Conn
	route  *route
	lane   dice
	handle func(*nats.Msg)
	// inline says that the handler does not block, and is called with the network's lock held.
	inline bool

	waiting  []*nats.Msg
	open     int // messages on their way, waiting, or being handled
	more     chan struct{}
	draining bool
	stopped  bool
}

// bound stands for the subscription in a message, without which a summon has no metadata.
var bound = new(nats.Subscription)

func (c *Conn) subscribe(subject string, handle func(*nats.Msg)) *subscription {
	s := &subscription{conn: c, route: c.net.routes.at(subject), lane: dice(0).withText(subject), handle: handle}
	s.route.subscriptions, c.subscriptions = append(s.route.subscriptions, s), append(c.subscriptions, s)
	return s
}

// known reports whether the server has the subscription.
func (s *subscription) known() bool { return s.conn.status == nats.CONNECTED && !s.draining }

// send takes a message from the server to the subscriber.
func (s *subscription) send(m *nats.Msg) {
	c, n := s.conn, s.conn.net
	var delay time.Duration
	if n.faults != (Faults{}) {
		d := c.roll(s.lane).withData(m.Data)
		if c.strikes(&d, n.faults.Drop/2, MessageDropped, m.Subject) {
			return
		}
		if c.strikes(&d, n.faults.Delay/2, MessageDelayed, m.Subject) {
			delay = n.delay(&d)
		}
		if c.strikes(&d, n.faults.Repeat, MessageRepeated, m.Subject) {
			s.sendAfter(n.delay(&d), m)
		}
	}
	s.sendAfter(delay, m)
}

func (s *subscription) sendAfter(delay time.Duration, m *nats.Msg) {
	s.open++
	s.conn.down(s.lane, delay, func(arrived bool) {
		if !arrived || s.stopped {
			s.open--
			return
		}
		s.conn.net.note(Note{Kind: Delivered, Conn: s.conn, Reply: m.Reply, Message: streams.Message{Subject: m.Subject, Header: m.Header, Data: m.Data}})
		own := &nats.Msg{Subject: m.Subject, Reply: m.Reply, Header: m.Header, Data: m.Data, Sub: bound}
		if s.inline {
			s.open--
			s.handle(own)
			return
		}
		s.waiting = append(s.waiting, own)
		if s.more == nil {
			s.more = make(chan struct{}, 1)
			go s.run(s.more)
		}
		task.Signal(s.more)
	})
}

func (s *subscription) run(more <-chan struct{}) {
	mu := &s.conn.net.mu
	for range more {
		mu.Lock()
		for len(s.waiting) > 0 {
			m := s.waiting[0]
			s.waiting = s.waiting[1:]
			mu.Unlock()
			s.handle(m)
			mu.Lock()
			s.open--
		}
		mu.Unlock()
	}
}

// Stop implements [bus.Subscription].
func (s *subscription) Stop() {
	s.conn.net.mu.Lock()
	defer s.conn.net.mu.Unlock()
	s.stop()
}

func (s *subscription) stop() {
	if s.stopped {
		return
	}
	own := func(other *subscription) bool { return other == s }
	s.route.subscriptions = slices.DeleteFunc(s.route.subscriptions, own)
	s.conn.subscriptions = slices.DeleteFunc(s.conn.subscriptions, own)
	s.stopped, s.waiting = true, nil
	if s.more != nil {
		close(s.more)
	}
}

// Drain implements [bus.Subscription].
func (s *subscription) Drain(timeout time.Duration) {
	n := s.conn.net
	n.mu.Lock()
	defer n.mu.Unlock()
	s.draining = true
	for end := n.now() + timeout; s.open > 0 && !s.stopped && n.now() < end; {
		n.mu.Unlock()
		time.Sleep(max(n.config.Latency, timeout/50))
		n.mu.Lock()
	}
	s.stop()
}
