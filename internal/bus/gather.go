package bus

import (
	"cmp"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// Gather is a [nats.Option] by which messages that are published at about the same time share a write. It goes after
// those that say how to dial, and leaves a custom dialer alone. Each of a host's addresses gets the whole timeout.
// The flusher's timeout counts from a write's last progress, so it can be short without a slow link being taken for a dead one.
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
		if o.FlusherTimeout == nats.DefaultFlusherTimeout { // no ping goes out while a write is stuck
			o.FlusherTimeout = 5 * time.Second
		}
		o.CustomDialer = gatherDialed{&dialer, o.FlusherTimeout}
	}
	return nil
}

type gatherInProcess struct{ nats.InProcessConnProvider }

func (g gatherInProcess) InProcessConn() (net.Conn, error) {
	c, err := g.InProcessConnProvider.InProcessConn()
	if err != nil {
		return nil, err
	}
	return gather(c, nats.DefaultFlusherTimeout), nil // that server cannot be dead, only busy
}

type gatherDialed struct {
	*net.Dialer
	patience time.Duration
}

func (g gatherDialed) Dial(network, address string) (net.Conn, error) {
	c, err := g.Dialer.Dial(network, address)
	if err != nil {
		return nil, err
	}
	return gather(c, g.patience), nil
}

func gather(c net.Conn, patience time.Duration) net.Conn {
	g := &gathering{Conn: c, patience: patience}
	g.sent.L = &g.mu
	return g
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
	patience time.Duration // with a write that makes no progress, or 0

	mu             sync.Mutex
	sent           sync.Cond // signalled when what waited has been taken, and when sending ends
	sending        bool
	alone          int // writes in a row that have come while none was being sent
	waiting, spare []byte
	// broken is why a write has failed. The reader must get at it while a write holds the lock.
	broken atomic.Pointer[error]
}

// SetWriteDeadline does nothing, since each write has its patience.
func (*gathering) SetWriteDeadline(time.Time) error { return nil }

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
		g.write(p)
	default:
		g.waiting = append(g.waiting, p...)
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
		out := g.waiting
		g.waiting, g.spare = g.spare[:0], out
		g.sent.Broadcast()
		g.mu.Unlock()
		g.write(out)
		g.mu.Lock()
	}
	g.sending = false
	g.sent.Broadcast()
}

func (g *gathering) write(p []byte) {
	for len(p) > 0 {
		if g.patience > 0 {
			_ = g.Conn.SetWriteDeadline(time.Now().Add(g.patience)) // if that fails, so does the write
		}
		n, err := g.Conn.Write(p)
		if err != nil && (n == 0 || !errors.Is(err, os.ErrDeadlineExceeded)) {
			g.broken.Store(new(err))
			_ = g.SetReadDeadline(time.Now().Add(lastWords)) // as above
			return
		}
		p = p[n:]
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
