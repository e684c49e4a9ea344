package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/mesh/internal/damage"
	"github.com/stagebell/stagebell/mesh/internal/tally"
)

// host keeps a server running on a folder. A server writes no more to a stream after one failure, so
// the host starts another once the folder can be written again. It is a [kvcontext.Disk].
type host struct {
	*tally.Tally
	folder  *folder
	options *server.Options
	account string
	log     zerolog.Logger

	running atomic.Pointer[running] // nil between two
	fault   atomic.Pointer[fault]
	faulted chan struct{}

	stop    context.CancelFunc
	keeping sync.WaitGroup
}

type running struct {
	*server.Server
	account *server.Account
}

// fault is the first thing that went wrong with the server's files.
type fault struct{ cause string }

func (f *fault) Error() string { return "the store cannot be written: " + f.cause }

func (f *fault) Is(kind error) bool { return kind == streams.ErrFull }

func (h *host) Fault() error {
	if f := h.fault.Load(); f != nil {
		return f
	}
	return nil
}

func (h *host) fail(cause string) {
	if h.fault.CompareAndSwap(nil, &fault{cause}) {
		task.Signal(h.faulted)
	}
}

// InProcessConn implements [nats.InProcessConnProvider].
func (h *host) InProcessConn() (net.Conn, error) {
	if r := h.running.Load(); r != nil {
		return r.InProcessConn()
	}
	return nil, nats.ErrNoServers
}

func (h *host) heard(subject string) bool {
	r := h.running.Load()
	return r != nil && r.account.SubscriptionInterest(subject)
}

// launch starts a server on a folder that has just been checked.
func (h *host) launch(report *damage.Report) error {
	s, err := startServer(h.options.Clone(), &serverLog{log: h.log, fail: h.fail})
	if err != nil {
		return err
	}
	r := &running{Server: s}
	if r.account, err = s.LookupAccount(h.account); err == nil {
		err = h.checkOpened(r, report)
	}
	if err != nil {
		stopServer(s)
		return err
	}
	if address, listens := s.Addr().(*net.TCPAddr); listens {
		h.options.Port = address.Port // which may have been picked
	}
	h.running.Store(r)
	return nil
}

// checkOpened finds a stream that the server has passed over, and that would be made anew.
func (h *host) checkOpened(r *running, report *damage.Report) error {
	streams, err := r.streams()
	for _, dir := range report.Sound {
		name := filepath.Base(dir)
		ours := filepath.Base(filepath.Dir(filepath.Dir(dir))) == h.account
		if err == nil && ours && !slices.ContainsFunc(streams, func(s server.StreamDetail) bool { return s.Name == name }) {
			err = fmt.Errorf("the NATS server cannot open %s: its warnings say why", dir)
		}
	}
	return err
}

func (r *running) streams() ([]server.StreamDetail, error) {
	info, err := r.Jsz(&server.JSzOptions{Account: r.account.Name, Accounts: true, Streams: true, Config: true})
	if err != nil || len(info.AccountDetails) == 0 {
		return nil, cmp.Or(err, errors.New("the mesh's account has no JetStream"))
	}
	return info.AccountDetails[0].Streams, nil
}

// count renews the tally from the server. After a fault it leaves it as it is, since the server may then take what it
// has lost for deleted.
func (h *host) count() error {
	r := h.running.Load()
	if r == nil {
		return nil
	}
	err := h.Count(func() ([]server.StreamDetail, error) {
		streams, err := r.streams()
		return streams, cmp.Or(err, h.Fault())
	})
	if errors.Is(err, tally.ErrShort) { // the files will show whether it is so
		h.fail(err.Error())
	}
	if h.Fault() != nil {
		return nil
	}
	return err
}

// keep counts and mends until the host is closed. It calls abandon if the store turns out to be damaged.
func (h *host) keep(abandon func(error)) {
	const (
		countEvery               = time.Second
		leastPause, longestPause = 250 * time.Millisecond, 10 * time.Second
	)
	tasks := task.NewGroup(context.Background(), h.log)
	h.stop = func() { tasks.End(nil) }
	h.keeping.Go(func() {
		for pause, mended := leastPause, (time.Time{}); ; {
			select {
			case <-tasks.Done():
				return
			case <-time.After(countEvery):
				tasks.Setback(h.count(), "counting the store")
				continue
			case <-h.faulted:
			}
			if h.Fault() == nil { // it was that of a server that did not start
				continue
			}
			// There may be room for a little, and not for what failed.
			pause = min(2*pause, longestPause)
			if time.Since(mended) > time.Minute {
				pause = leastPause
			}
			if err := h.mend(tasks, pause); errors.Is(err, ErrDamaged) {
				abandon(err)
				return
			}
			mended = time.Now()
		}
	})
}

// mend returns once a new server runs, the store is found damaged, or the tasks end.
func (h *host) mend(tasks *task.Group, pause time.Duration) error {
	h.log.Error().Err(h.Fault()).Msg("no work is taken until the store can be written again")
	for {
		if err := task.Sleep(tasks, pause); err != nil {
			return err
		}
		err := h.folder.checkRoom()
		if err == nil {
			err = h.restart(tasks)
		}
		if err == nil {
			h.log.Info().Msg("the store can be written again")
		}
		if err == nil || errors.Is(err, ErrDamaged) {
			return err
		}
		tasks.Setback(err, "writing to the store")
	}
}

func (h *host) restart(ctx context.Context) error {
	h.halt()
	report, err := h.folder.inspect(ctx)
	if err == nil {
		err = h.folder.refuse(report)
	}
	if err == nil {
		err = report.Clear()
	}
	if err != nil {
		return err
	}
	h.Believe()
	h.fault.Store(nil)
	if err := h.launch(report); err != nil {
		return err
	}
	return h.count()
}

func (h *host) halt() {
	if r := h.running.Swap(nil); r != nil {
		stopServer(r.Server)
	}
}

func (h *host) close() (err error) {
	if h.stop != nil {
		h.stop()
		h.keeping.Wait()
		_, _ = h.count(), h.count() // some streams are believed one count late; the claims so far hold in any case
	}
	h.halt()
	if h.Tally != nil {
		err = h.Close()
	}
	return err
}

// Updating is called before a stream's settings are changed.
func (h *host) Updating(stream string) error { return damage.KeepSettings(h.folder.dir, stream) }
