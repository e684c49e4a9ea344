package inmemory

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// consumer hands out a work queue's messages to those who pull, as docs/protocol.md describes.
type consumer struct {
	log          *log
	name, filter string
	created      schemas.Time
	lease        time.Duration
	concurrency  int
	paused       bool

	deliveries uint64              // in all
	delivered  uint64              // the last message that has had its first
	out        map[uint64]*handout // by sequence
	due        []uint64            // those of them that are to go out again
	pulls      []*pull
}

// handout is a message that has been delivered, and not acknowledged.
type handout struct {
	deliveries int
	expiry     *happening
}

type pull struct {
	reply  string
	left   int
	expiry *happening
}

const (
	pullPrefix = "$JS.API.CONSUMER.MSG.NEXT."
	ackPrefix  = "$JS.ACK."
)

// serveQueue takes a pull, or a word about a delivery. It reports false if the message is for no consumer.
func (n *Network) serveQueue(m *nats.Msg) bool {
	rest, isPull := strings.CutPrefix(m.Subject, pullPrefix)
	rest, isAck := strings.CutPrefix(rest, ackPrefix)
	if !isPull && !isAck {
		return false
	}
	stream, rest, _ := strings.Cut(rest, ".")
	name, rest, _ := strings.Cut(rest, ".")
	l := n.logs[stream]
	if l == nil || l.consumers[name] == nil {
		return false
	}
	if isPull {
		l.consumers[name].pull(m)
		return true
	}
	_, rest, _ = strings.Cut(rest, ".")
	number, _, _ := strings.Cut(rest, ".")
	seq, _ := strconv.ParseUint(number, 10, 64) // no message has 0
	l.consumers[name].hear(seq, m.Data)
	n.answer(m.Reply, nil, nil)
	return true
}

func (c *consumer) status(to, code, description string, left int) {
	header := nats.Header{"Status": {code}, "Description": {description}}
	if left > 0 {
		header["Nats-Pending-Messages"] = []string{strconv.Itoa(left)}
	}
	c.log.net.answer(to, header, nil)
}

func (c *consumer) pull(m *nats.Msg) {
	var request struct {
		Batch   int
		Expires time.Duration
	}
	if json.Unmarshal(m.Data, &request) != nil {
		c.status(m.Reply, "400", "Bad Request", 0)
		return
	}
	p := &pull{reply: m.Reply, left: max(request.Batch, 1)}
	if request.Expires > 0 {
		p.expiry = c.log.net.after(request.Expires, func() {
			c.end(p)
			c.status(p.reply, "408", "Request Timeout", p.left)
		})
	}
	c.pulls = append(c.pulls, p)
	c.serve()
}

func (c *consumer) end(p *pull) {
	c.log.net.cancel(p.expiry)
	c.pulls = slices.DeleteFunc(c.pulls, func(other *pull) bool { return other == p })
}

// hear takes a word from whoever has, or once had, a message.
func (c *consumer) hear(seq uint64, word []byte) {
	if c.out[seq] == nil {
		return
	}
	switch text := string(word); {
	case text == "+WPI":
		c.wait(seq, c.lease)
	case strings.HasPrefix(text, "-NAK"):
		var nak struct{ Delay time.Duration }
		_ = json.Unmarshal(bytes.TrimPrefix(word, []byte("-NAK")), &nak) // without one, there is no delay
		c.wait(seq, nak.Delay)
	case text == "", text == "+ACK", text == "+TERM":
		c.log.removeIf(func(m *streams.Message) bool { return m.Seq == seq })
		c.serve()
	}
}

// wait has a message go out again after a while.
func (c *consumer) wait(seq uint64, d time.Duration) {
	n, h := c.log.net, c.out[seq]
	n.cancel(h.expiry)
	h.expiry = n.after(d, func() {
		if !slices.Contains(c.due, seq) {
			c.due = append(c.due, seq)
		}
		c.serve()
	})
}

// forget follows a message's removal.
func (c *consumer) forget(seq uint64) {
	h := c.out[seq]
	if h == nil {
		return
	}
	c.log.net.cancel(h.expiry)
	delete(c.out, seq)
	c.due = slices.DeleteFunc(c.due, func(other uint64) bool { return other == seq })
}

// serve gives the pulls a message each in turn.
func (c *consumer) serve() {
	n := c.log.net
	for len(c.pulls) > 0 && !c.paused {
		m := c.next()
		if m.Seq == 0 {
			return
		}
		p := c.pulls[0]
		if !n.wanted(p.reply) {
			c.end(p)
			continue
		}
		c.pulls, p.left = append(c.pulls[1:], p), p.left-1
		if p.left == 0 {
			c.end(p)
		}
		c.deliver(p.reply, m)
	}
}

func (c *consumer) next() streams.Message {
	switch {
	case len(c.due) > 0:
		return c.log.get(streams.Query{Seq: c.due[0]})
	case c.concurrency > 0 && len(c.out) >= c.concurrency:
		return streams.Message{}
	}
	return c.log.get(streams.Query{Seq: c.delivered + 1, NextFor: c.filter})
}

func (c *consumer) deliver(to string, m streams.Message) {
	h := c.out[m.Seq]
	if h == nil {
		h = new(handout)
		c.out[m.Seq], c.delivered = h, m.Seq
	} else {
		c.due = c.due[1:]
	}
	h.deliveries++
	c.deliveries++
	c.wait(m.Seq, c.lease)
	ackTo := fmt.Sprintf("%s%s.%s.%d.%d.%d.%d.%d",
		ackPrefix, c.log.config.Name, c.name, h.deliveries, m.Seq, c.deliveries, m.Time.Std().UnixNano(), c.queued())
	c.log.net.deliver(to, &nats.Msg{Subject: m.Subject, Reply: ackTo, Header: m.Header, Data: m.Data})
}

func (c *consumer) queued() (count int) {
	for _, m := range c.log.from(c.delivered + 1) {
		if matches(c.filter, m.Subject) {
			count++
		}
	}
	return count
}

func (c *consumer) state() streams.Consumer {
	state := streams.Consumer{Queued: c.queued(), Taken: len(c.out), Delivered: c.delivered, Acked: c.delivered, Paused: c.paused}
	for seq := range c.out {
		state.Acked = min(state.Acked, seq-1)
	}
	return state
}

func (l *log) serveConsumers() {
	for _, c := range l.consumers {
		c.serve()
	}
}

func (l *log) dropConsumer(name string) {
	c := l.consumers[name]
	if c == nil {
		return
	}
	for _, p := range c.pulls {
		l.net.cancel(p.expiry)
		c.status(p.reply, "409", "Consumer Deleted", 0)
	}
	for _, h := range c.out {
		l.net.cancel(h.expiry)
	}
	delete(l.consumers, name)
}

func (l *log) dropConsumers() {
	for name := range l.consumers {
		l.dropConsumer(name)
	}
}
