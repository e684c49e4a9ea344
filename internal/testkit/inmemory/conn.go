package inmemory

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/streams"
)

const (
	maxPayload  = 1 << 20
	inboxPrefix = "_INBOX."
)

// Conn is a [bus.Conn]. Without faults, its messages on one subject keep their order, and no others do.
type Conn struct {
	// Name is unique in the network.
	Name string
	net  *Network
	dice dice
	gone chan struct{}

	status     nats.Status
	reconnects uint64
	// breaks counts the times that whatever was on its way has been lost.
	breaks                           int
	frozenUntil, cutUntil, downUntil time.Duration
	trap                             func(stream string, w *streams.Write) time.Duration
	changes                          []chan nats.Status
	subscriptions                    []*subscription
	inboxes                          int
	replies                          string // the prefix of its requests' reply subjects
	requests                         map[string]chan *nats.Msg
}

var _ bus.Conn = (*Conn)(nil)

// Connect opens a connection that reconnects without end. Its name is one token of a subject.
func (n *Network) Connect(name string) *Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := &Conn{
		Name: name, net: n, dice: dice(n.config.Seed).with(0).withText(name), gone: make(chan struct{}), status: nats.CONNECTED,
		replies: inboxPrefix + name + ".", requests: map[string]chan *nats.Msg{},
	}
	c.subscribe(c.replies+"*", func(m *nats.Msg) {
		if reply := c.requests[m.Subject]; reply != nil && len(reply) == 0 {
			reply <- m
		}
	}).inline = true
	n.conns = append(n.conns, c)
	if down := n.downUntil - n.now(); down > 0 {
		c.disconnect(down + c.latency(0))
	}
	return c
}

// latency is the same for all that takes one lane, which therefore keeps its order.
func (c *Conn) latency(lane dice) time.Duration {
	d := c.dice.with(uint64(lane))
	return c.net.config.Latency/10 + d.within(c.net.config.Latency*9/10)
}

// roll returns dice for what takes a lane now.
func (c *Conn) roll(lane dice) dice { return c.dice.with(uint64(lane)).with(uint64(c.net.now())) }

// up takes something to the server. What is delayed has left the process, and outlasts its connection.
func (c *Conn) up(lane dice, delay time.Duration, arrive func()) {
	n, breaks := c.net, c.breaks
	switch now, held := n.now(), max(c.frozenUntil, c.downUntil); {
	case c.status == nats.CLOSED:
	case now < held:
		n.at(held, func() { c.up(lane, delay, arrive) })
	case now >= c.cutUntil:
		n.at(now+c.latency(lane)+delay, func() {
			if c.breaks == breaks || delay > 0 && n.now() >= n.downUntil {
				arrive()
			}
		})
	}
}

// down takes something to the client, or tells that it has been lost.
func (c *Conn) down(lane dice, delay time.Duration, done func(arrived bool)) {
	n, breaks := c.net, c.breaks
	if c.status != nats.CONNECTED || n.now() < c.cutUntil {
		done(false)
		return
	}
	n.after(c.latency(lane)+delay, func() { c.awake(lane, func() { done(c.breaks == breaks) }) })
}

// awake does something once the process is not frozen.
func (c *Conn) awake(lane dice, do func()) {
	if c.net.now() >= c.frozenUntil {
		do()
		return
	}
	c.net.at(c.frozenUntil+c.latency(lane), func() { c.awake(lane, do) })
}

// thaw returns once the process is not frozen. It is called without the lock.
func (c *Conn) thaw(lane dice) {
	c.net.mu.Lock()
	if c.net.now() >= c.frozenUntil {
		c.net.mu.Unlock()
		return
	}
	thawed := make(chan struct{})
	c.awake(lane, func() { close(thawed) })
	c.net.mu.Unlock()
	select {
	case <-thawed:
	case <-c.gone:
	}
}

func (c *Conn) change(status nats.Status) {
	c.status = status
	for _, changes := range c.changes {
		select {
		case changes <- status:
		default:
		}
	}
}

func (c *Conn) disconnect(d time.Duration) {
	n := c.net
	if c.status == nats.CONNECTED {
		c.breaks++
		c.change(nats.RECONNECTING)
	}
	c.downUntil = max(c.downUntil, n.now()+d)
	n.at(c.downUntil, func() {
		if c.status == nats.RECONNECTING && n.now() >= c.downUntil {
			c.reconnects++
			c.change(nats.CONNECTED)
		}
	})
}

func (c *Conn) crash() {
	if c.status == nats.CLOSED {
		return
	}
	c.breaks++
	c.change(nats.CLOSED)
	close(c.gone)
	for len(c.subscriptions) > 0 {
		c.subscriptions[len(c.subscriptions)-1].stop()
	}
	c.net.conns = slices.DeleteFunc(c.net.conns, func(other *Conn) bool { return other == c })
}

// Publish implements [bus.Conn].
func (c *Conn) Publish(subject string, data []byte) error { return c.PublishRequest(subject, "", data) }

// PublishRequest implements [bus.Conn].
func (c *Conn) PublishRequest(subject, reply string, data []byte) error {
	return c.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: data})
}

// PublishMsg implements [bus.Conn].
func (c *Conn) PublishMsg(m *nats.Msg) error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	return c.publish(m, m.Reply)
}

func (c *Conn) publish(given *nats.Msg, reply string) error {
	n := c.net
	if err := c.check(given.Data); err != nil {
		return err
	}
	m := &nats.Msg{Subject: given.Subject, Reply: reply, Header: maps.Clone(given.Header), Data: bytes.Clone(given.Data)}
	n.note(Note{Kind: Sent, Conn: c, Reply: reply, Message: streams.Message{Subject: m.Subject, Header: m.Header, Data: m.Data}})
	c.post(m.Subject, m.Data, func() { n.arrive(c, m) })
	return nil
}

func (c *Conn) check(data []byte) error {
	switch {
	case c.status == nats.CLOSED:
		return nats.ErrConnectionClosed
	case len(data) > maxPayload:
		return nats.ErrMaxPayload
	}
	return nil
}

// post takes a core message to the server, unless a fault strikes.
func (c *Conn) post(subject string, data []byte, arrive func()) {
	n, lane := c.net, laneOf(subject)
	var delay time.Duration
	if n.faults != (Faults{}) {
		d := c.roll(lane).withData(data)
		if c.strikes(&d, n.faults.Drop/2, MessageDropped, subject) {
			return
		}
		if c.strikes(&d, n.faults.Delay/2, MessageDelayed, subject) {
			delay = n.delay(&d)
		}
	}
	c.up(lane, delay, arrive)
}

// laneOf leaves out the number of a reply, which depends on the order of its sender's goroutines.
func laneOf(subject string) dice {
	if strings.HasPrefix(subject, inboxPrefix) {
		subject = subject[:strings.LastIndexByte(subject, '.')]
	}
	return dice(1).withText(subject)
}

// RequestMsgWithContext implements [bus.Conn].
func (c *Conn) RequestMsgWithContext(ctx context.Context, m *nats.Msg) (*nats.Msg, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	mu, replies := &c.net.mu, make(chan *nats.Msg, 1)
	mu.Lock()
	c.inboxes++
	to := c.replies + strconv.Itoa(c.inboxes)
	c.requests[to] = replies
	err := c.publish(m, to)
	mu.Unlock()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		delete(c.requests, to)
	}()
	if err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
			return nil, nats.ErrNoResponders
		}
		return reply, nil
	case <-ctx.Done():
		c.thaw(laneOf(m.Subject))
		return nil, ctx.Err()
	case <-c.gone:
		return nil, nats.ErrConnectionClosed
	}
}

// Listen implements [bus.Conn].
func (c *Conn) Listen(subject string, handle func(*nats.Msg)) (stop func(), err error) {
	s, err := c.Receive(subject, handle)
	if err != nil {
		return nil, err
	}
	return s.Stop, nil
}

// Glance implements [bus.Conn].
func (c *Conn) Glance(subject string, handle func(*nats.Msg)) (stop func(), err error) {
	return c.Listen(subject, handle)
}

// Receive implements [bus.Conn].
func (c *Conn) Receive(subject string, handle func(*nats.Msg)) (bus.Subscription, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if err := c.check(nil); err != nil {
		return nil, err
	}
	return c.subscribe(subject, handle), nil
}

// NewInbox implements [bus.Conn].
func (c *Conn) NewInbox() string {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.inboxes++
	return inboxPrefix + c.Name + "-" + strconv.Itoa(c.inboxes)
}

// FlushTimeout implements [bus.Conn].
func (c *Conn) FlushTimeout(timeout time.Duration) error {
	// It takes longer than any message that has not been delayed.
	return c.exchange(context.Background(), trip{there: c.net.config.Latency, timeout: timeout}, func(reply func(error)) { reply(nil) })
}

// Status implements [bus.Conn].
func (c *Conn) Status() nats.Status {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	return c.status
}

// IsConnected implements [bus.Conn].
func (c *Conn) IsConnected() bool { return c.Status() == nats.CONNECTED }

// Reconnects implements [bus.Conn].
func (c *Conn) Reconnects() uint64 {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	return c.reconnects
}

// Changes implements [bus.Conn].
func (c *Conn) Changes() (_ <-chan nats.Status, stop func()) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	changes := make(chan nats.Status, 10)
	c.changes = append(c.changes, changes)
	return changes, func() {
		c.net.mu.Lock()
		defer c.net.mu.Unlock()
		c.changes = slices.DeleteFunc(c.changes, func(other chan nats.Status) bool { return other == changes })
	}
}

// Leave implements [bus.Conn]. There is only one server.
func (c *Conn) Leave() bool { return false }

// Gone is closed once the connection has crashed.
func (c *Conn) Gone() <-chan struct{} { return c.gone }
