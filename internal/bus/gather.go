package bus

import (
	"cmp"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// Gather is a [nats.Option] by which messages that are published at about the same time share a write. It goes after
// those that say how to dial, and leaves a custom dialer alone. Each of a host's addresses gets the whole timeout.
//
// The client's own flusher runs as soon as a publisher pauses, so each of many goroutines gets a system call, and so
// does its message in the server and at the receiver.
func Gather(o *nats.Options) error {
	if o.InProcessServer != nil {
		o.InProcessServer = gatherInProcess{o.InProcessServer}
	} else if o.CustomDialer == nil {
		dialer := *cmp.Or(o.Dialer, &net.Dialer{Timeout: o.Timeout})
		if o.AllowMultipathTCP != nil {
			dialer.SetMultipathTCP(*o.AllowMultipathTCP)
		}
		o.CustomDialer = gatherDialed{&dialer}
	}
	return nil
}

type gatherInProcess struct{ nats.InProcessConnProvider }

func (g gatherInProcess) InProcessConn() (net.Conn, error) {
	return gather(g.InProcessConnProvider.InProcessConn())
}

type gatherDialed struct{ *net.Dialer }

func (g gatherDialed) Dial(network, address string) (net.Conn, error) {
	return gather(g.Dialer.Dial(network, address))
}

func gather(c net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	g := &gathering{Conn: c}
	g.sent.L = &g.mu
	return g, nil
}

const (
	gatheredBytes = 256 << 10
	// mostYields bounds how long a write waits while others keep coming.
	mostYields = 4
	// After so many writes that have had no company, only one in so many waits for any. To wait takes a lone run 5% longer.
	loneWrites = 16
	// lastWords is how long the reader has after a write has failed, since the server may have said why it hung up.
	lastWords = 100 * time.Millisecond
)

// gathering is a connection whose small writes go out once the goroutines that are ready to run have had their turn. It
// waits for no timer. A write that fails also fails its reader, which is what has the client connect again.
type gathering struct {
	net.Conn

	mu             sync.Mutex
	sent           sync.Cond // signalled when what waited has been taken, and when sending ends
	sending        bool
	alone          int // writes in a row that have come while none was being sent
	waiting, spare []byte
	// deadline is for the next write, and due for those that wait.
	deadline, due time.Time
	// broken is why a write has failed. The reader must get at it while a write holds the lock.
	broken atomic.Pointer[error]
}

func (g *gathering) SetWriteDeadline(t time.Time) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.deadline = t
	return nil
}

func (g *gathering) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.sending && len(g.waiting)+len(p) > gatheredBytes {
		g.sent.Wait()
	}
	if g.alone++; g.sending {
		g.alone = 0
	}
	switch {
	case g.broken.Load() != nil:
	case len(p) > gatheredBytes, g.alone > loneWrites && g.alone%loneWrites != 0:
		g.write(p, g.deadline)
	default:
		g.waiting, g.due = append(g.waiting, p...), g.deadline
		if !g.sending {
			g.sending = true
			go g.send()
		}
		return len(p), nil
	}
	if err := g.broken.Load(); err != nil {
		return 0, *err
	}
	return len(p), nil
}

func (g *gathering) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if cause := g.broken.Load(); err != nil && cause != nil {
		err = *cause
	}
	return n, err
}

func (g *gathering) send() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.waiting) > 0 && g.broken.Load() == nil {
		for i, had := 0, 0; i < mostYields && len(g.waiting) > had; i++ {
			had = len(g.waiting)
			g.mu.Unlock()
			runtime.Gosched()
			g.mu.Lock()
		}
		out, due := g.waiting, g.due
		g.waiting, g.spare = g.spare[:0], out
		g.sent.Broadcast()
		g.mu.Unlock()
		g.write(out, due)
		g.mu.Lock()
	}
	g.sending = false
	g.sent.Broadcast()
}

func (g *gathering) write(p []byte, deadline time.Time) {
	err := g.Conn.SetWriteDeadline(deadline)
	if err == nil {
		_, err = g.Conn.Write(p)
	}
	if err != nil {
		g.broken.Store(new(err))
		_ = g.Conn.SetReadDeadline(time.Now().Add(lastWords)) // if that fails, so does the reader
	}
}

// Close first sends what waits.
func (g *gathering) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.sending {
		g.sent.Wait()
	}
	return g.Conn.Close()
}
