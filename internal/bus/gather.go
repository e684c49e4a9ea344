package bus

import (
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// Gather is a [nats.Option] by which messages that are published at about the same time share a write. It goes after
// those that say how to dial, and leaves a custom dialer alone.
//
// The client's own flusher runs as soon as a publisher pauses, so each of many goroutines gets a system call, and so
// does its message in the server and at the receiver.
func Gather(o *nats.Options) error {
	if o.InProcessServer != nil {
		o.InProcessServer = gatherInProcess{o.InProcessServer}
	} else if o.CustomDialer == nil {
		dialer := o.Dialer
		if dialer == nil {
			dialer = &net.Dialer{Timeout: o.Timeout}
		}
		o.CustomDialer = gatherDialed{dialer}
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
	tries = 16
)

// gathering is a connection whose small writes go out once the goroutines that are ready to run have had their turn. It
// waits for no timer. A write that fails closes it, so that its reader finds out.
type gathering struct {
	net.Conn

	mu             sync.Mutex
	sent           sync.Cond // signalled when what waited has been taken, and when sending ends
	sending        bool
	alone          int // writes in a row that have come while none was being sent
	waiting, spare []byte
	// deadline is for the next write, and due for those that wait.
	deadline, due time.Time
	err           error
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
	case g.err != nil:
	case len(p) > gatheredBytes, g.alone > tries && g.alone%tries != 0:
		g.err = g.write(p, g.deadline)
	default:
		g.waiting, g.due = append(g.waiting, p...), g.deadline
		if !g.sending {
			g.sending = true
			go g.send()
		}
	}
	if g.err != nil {
		return 0, g.err
	}
	return len(p), nil
}

func (g *gathering) send() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.waiting) > 0 && g.err == nil {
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
		err := g.write(out, due)
		g.mu.Lock()
		g.err = err
	}
	g.sending = false
	g.sent.Broadcast()
}

func (g *gathering) write(p []byte, deadline time.Time) error {
	err := g.Conn.SetWriteDeadline(deadline)
	if err == nil {
		_, err = g.Conn.Write(p)
	}
	if err != nil {
		_ = g.Conn.Close() // err says what is wrong
	}
	return err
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
