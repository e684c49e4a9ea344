package inmemory

import (
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
)

// Faults is the chance of each kind that strikes by itself, in percent.
type Faults struct {
	// Drop, Delay and Repeat strike core messages. One that a stream stores is never repeated.
	Drop, Delay, Repeat int
	// Unknown fails a request to a stream, which may have been carried out, or may yet be.
	Unknown int
	// Slow holds up such a request, or its reply.
	Slow int
	// Gap keeps a message from [streams.Stream.Listen].
	Gap int
	// Stale has a replica that is behind answer [streams.Stream.Page].
	Stale int
}

// Fault names one that has struck.
type Fault string

// The faults.
const (
	MessageDropped  Fault = "message dropped"
	MessageDelayed  Fault = "message delayed"
	MessageRepeated Fault = "message repeated"
	RequestLost     Fault = "request to a stream lost"
	RequestLate     Fault = "request to a stream carried out after it failed"
	RequestSlow     Fault = "request to a stream slow"
	ReplyLost       Fault = "reply from a stream lost"
	WriteLost       Fault = "one of several writes lost"
	WriteInFlight   Fault = "conflict with a write in flight"
	WriteUnsynced   Fault = "write seen, and then lost with the power"
	StoreFull       Fault = "write refused by a full store"
	ListenGap       Fault = "gap in what is listened to"
	PageStale       Fault = "stale page"
)

// longestDelay outlasts every lease and timeout.
const longestDelay = 15 * time.Second

// SetFaults holds from now on.
func (n *Network) SetFaults(faults Faults) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = faults
}

// Late returns how long it is until all has arrived that a fault has delayed.
func (n *Network) Late() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return max(n.lateUntil-n.now(), 0)
}

// MoveClock sets the server's clock forward, or back.
func (n *Network) MoveClock(d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.offset += d
}

// Fill has some streams, or with no name all, refuse writes with [streams.ErrFull] for a while.
func (n *Network) Fill(d time.Duration, streams ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, l := range n.logs {
		if len(streams) == 0 || slices.Contains(streams, name) {
			l.fullUntil = n.now() + d
		}
	}
}

// Delete removes a stream, with its consumers.
func (n *Network) Delete(stream string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.remove(stream)
}

func (n *Network) remove(stream string) {
	if l := n.logs[stream]; l != nil {
		l.dropConsumers()
		l.dropUnsynced()
		l.removeIf(func(*streams.Message) bool { return true })
		n.routes.each(l.config.Subjects, func(r *route) { r.stream = nil })
		delete(n.logs, stream)
	}
}

// DropConsumers removes a stream's, and leaves its messages.
func (n *Network) DropConsumers(stream string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := n.logs[stream]; l != nil {
		l.dropConsumers()
	}
}

// Copy is a stream as it once was.
type Copy struct {
	of       *log
	messages []streams.Message
	last     uint64
}

// Messages returns what the stream had.
func (c Copy) Messages() []streams.Message { return c.messages }

// Copy copies a stream, for [Network.Restart].
func (n *Network) Copy(stream string) Copy {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.logs[stream]
	if l == nil {
		return Copy{}
	}
	return Copy{l, slices.Clone(l.messages), l.last}
}

// Restart cuts the server's power for a while. Every connection and consumer is lost, and so is whatever was
// not synced. Some streams are rolled back to copies, and will use their later sequences again.
func (n *Network) Restart(down time.Duration, rollBack ...Copy) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.downUntil = max(n.downUntil, n.now()+down)
	for _, c := range n.conns {
		c.disconnect(down + c.latency(0))
	}
	for _, l := range n.logs {
		l.dropConsumers()
		l.dropUnsynced()
	}
	for _, old := range rollBack {
		if old.of != nil {
			old.of.messages, old.of.last = slices.Clone(old.messages), old.last
		}
	}
}

// Freeze stops the connection's process for a while, as far as others can tell: nothing goes in or out until
// then, and no call that waits for the server returns. Its timers do go on.
func (c *Conn) Freeze(d time.Duration) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.frozenUntil = max(c.frozenUntil, c.net.now()+d)
}

// FreezeBefore freezes the process once, just as it is about to change a stream, so that the change arrives when it
// wakes. Trap returns for how long, or 0 to let the change pass. It is given no write for a removal, and must not
// call the network.
func (c *Conn) FreezeBefore(trap func(stream string, w *streams.Write) time.Duration) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.trap = trap
}

// spring is called with the lock held.
func (c *Conn) spring(stream string, w *streams.Write) {
	if c.trap == nil {
		return
	}
	if d := c.trap(stream, w); d > 0 {
		c.trap, c.frozenUntil = nil, max(c.frozenUntil, c.net.now()+d)
	}
}

// Cut loses all that goes in or out for a while. Neither side notices.
func (c *Conn) Cut(d time.Duration) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.cutUntil = max(c.cutUntil, c.net.now()+d)
}

// Disconnect breaks the connection, which comes back after a while. What is on its way is lost, and what
// is sent meanwhile goes out then.
func (c *Conn) Disconnect(d time.Duration) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.disconnect(d)
}

// Crash closes the connection at once, so that its process can be stopped with nothing of that showing.
// What is on its way is lost, unless a fault has delayed it.
func (c *Conn) Crash() {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.crash()
}

// dice is a short run of chance that follows from what it was made of.
type dice uint64

// next is SplitMix64.
func (d *dice) next() uint64 {
	*d += 0x9e3779b97f4a7c15
	z := uint64(*d)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func (d dice) with(n uint64) dice { return dice(d.next() ^ n) }

// withText is FNV-1a.
func (d dice) withText(text string) dice {
	for i := range len(text) {
		d = (d ^ dice(text[i])) * 0x100000001b3
	}
	return d
}

// withData does not depend on the order of the bytes, which a packed map has by chance.
func (d dice) withData(data []byte) dice {
	var sum uint64
	for _, b := range data {
		sum += uint64(b) * uint64(b)
	}
	return d.with(sum)
}

func (d *dice) chance(percent int) bool { return percent > 0 && d.next()%100 < uint64(percent) }

func (d *dice) within(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.next()%uint64(limit))
}

// strikes rolls for a fault, and tells of it.
func (c *Conn) strikes(d *dice, percent int, fault Fault, subject string) bool {
	if !d.chance(percent) {
		return false
	}
	c.net.struck(c, fault, subject)
	return true
}

func (n *Network) struck(c *Conn, fault Fault, subject string) {
	n.note(Note{Kind: Struck, Conn: c, Fault: fault, Message: streams.Message{Subject: subject}})
}

// delay is as often a moment as a second, or a long time.
func (n *Network) delay(d *dice) time.Duration {
	delay := d.within([...]time.Duration{20 * n.config.Latency, time.Second, longestDelay}[d.next()%3])
	n.lateUntil = max(n.lateUntil, n.now()+delay)
	return delay
}
