// Package inmemory is a NATS server and its network in memory, with faults. Its connections are a [bus.Conn],
// and each can open [streams.Streams]. The suite in package conformance holds it to a real server's behaviour.
//
// It goes by package time, so under [testing/synctest] waits cost nothing. What befalls a message follows from
// the seed, the time and the message itself, and not from the order in which goroutines come to send.
package inmemory

import (
	"container/heap"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// Config is optional in every part.
type Config struct {
	Seed uint64
	// Latency is the longest that a message takes one way, unless a fault delays it. The default is 1 ms.
	Latency time.Duration
	// Observe hears of all that happens, in order. It must neither block nor call the network.
	Observe func(Note)
}

// Note is one thing that has happened.
type Note struct {
	Kind Kind
	// Conn sent, got or wrote the message, or met the fault. It is nil for the server.
	Conn   *Conn
	Stream string
	// Message has a sequence and a time only if it is a stream's. Nobody may change it.
	streams.Message
	Reply string
	Fault Fault
}

// Kind is that of a [Note].
type Kind uint8

// The kinds.
const (
	Sent      Kind = iota // a process has handed its connection a message, or a write
	Delivered             // to a subscription
	Stored                // and synced
	Removed               // from a stream
	Struck                // by a fault
)

// Network is safe for concurrent use.
type Network struct {
	config Config
	closed chan struct{}
	timer  *time.Timer

	mu      sync.Mutex // also guards all that its connections and streams hold
	born    time.Time
	agenda  agenda
	serial  uint64
	running bool // the agenda is being worked through
	faults  Faults
	// lateUntil is when the last thing arrives that a fault has delayed.
	lateUntil time.Duration
	// offset is that of the server's clock.
	offset    time.Duration
	downUntil time.Duration
	routes    route
	conns     []*Conn
	logs      map[string]*log      // by stream
	readers   map[string][]*reader // likewise
}

// New returns a network with no faults and no streams. It must be closed.
func New(config Config) *Network {
	if config.Latency == 0 {
		config.Latency = time.Millisecond
	}
	n := &Network{
		config: config, closed: make(chan struct{}), timer: time.NewTimer(0), born: time.Now(),
		logs: map[string]*log{}, readers: map[string][]*reader{},
	}
	go n.run()
	return n
}

// Close crashes every connection, and stops the network.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(n.conns) > 0 {
		n.conns[0].crash()
	}
	close(n.closed)
}

// Now is the server's clock.
func (n *Network) Now() schemas.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.stamp()
}

func (n *Network) stamp() schemas.Time { return schemas.TimeOf(time.Now().Add(n.offset)) }

// now is the time that no fault moves.
func (n *Network) now() time.Duration { return time.Since(n.born) }

func (n *Network) note(note Note) {
	if n.config.Observe != nil {
		n.config.Observe(note)
	}
}

// happening is something that the network will do, with its lock held.
type happening struct {
	at     time.Duration
	serial uint64
	place  int // in the agenda, or -1
	do     func()
}

func (n *Network) after(d time.Duration, do func()) *happening { return n.at(n.now()+d, do) }

func (n *Network) at(at time.Duration, do func()) *happening {
	n.serial++
	h := &happening{at: at, serial: n.serial, do: do}
	heap.Push(&n.agenda, h)
	if h.place == 0 && !n.running {
		n.timer.Reset(at - n.now())
	}
	return h
}

func (n *Network) cancel(h *happening) {
	if h != nil && h.place >= 0 {
		heap.Remove(&n.agenda, h.place)
	}
}

func (n *Network) run() {
	for {
		select {
		case <-n.timer.C:
		case <-n.closed:
			return
		}
		n.mu.Lock()
		n.running = true
		for len(n.agenda) > 0 && n.agenda[0].at <= n.now() {
			heap.Pop(&n.agenda).(*happening).do()
		}
		n.running = false
		if len(n.agenda) > 0 {
			n.timer.Reset(n.agenda[0].at - n.now())
		}
		n.mu.Unlock()
	}
}

// agenda is a [container/heap].
type agenda []*happening

func (a agenda) Len() int { return len(a) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].place, a[j].place = i, j
}

func (a *agenda) Push(x any) {
	h := x.(*happening)
	h.place, *a = len(*a), append(*a, h)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	h := (*a)[last]
	h.place, (*a)[last], *a = -1, nil, (*a)[:last]
	return h
}
