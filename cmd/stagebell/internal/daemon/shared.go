package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// ContextFile is a context of the nats CLI in a shared store, and leads to its host.
	ContextFile = "context.json"
	hostLock    = "host.lock"
	hostUsers   = "host.conf"

	hostPoll = 50 * time.Millisecond
	// lastCalls is how long a host that leaves lets its calls go on, while the others' calls wait.
	lastCalls = 10 * time.Second
)

// Shared is a store that several processes use at once. One is its host, and runs the mesh and the agents. The others
// connect to that one, and one of them takes its place when it has gone.
type Shared struct {
	Dir string
	// Load is called on becoming the host, so that no process brings back definitions that have since been edited.
	Load func() (Service, error)
}

// hostAddress is the content of [ContextFile]. Each host has a new token, which keeps the machine's other users out.
type hostAddress struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

// Use calls use with a connection that follows the host, and with a context that ends if this process must stop.
func (s Shared) Use(stop agents.Stop, use func(context.Context, *nats.Conn) error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(s.Dir, hostLock))
	defer lock.Close()
	if first, err := lock.TryLock(); err != nil {
		return err
	} else if first {
		s.forgetHost()
	}
	drained, drain := context.WithCancel(stop.Drain)
	aborted, abort := context.WithCancel(stop.Abort)
	defer abort()
	hosted := make(chan error, 1)
	go func() {
		defer drain()
		hosted <- s.host(agents.Stop{Drain: drained, Abort: aborted}, lock)
	}()
	nc, err := s.connect(drained)
	if err == nil {
		err = use(drained, nc)
		nc.Close()
	}
	if drained.Err() != nil {
		err = nil
	}
	drain()
	defer time.AfterFunc(lastCalls, abort).Stop()
	return cmp.Or(<-hosted, err)
}

func (s Shared) forgetHost() { _ = os.Remove(filepath.Join(s.Dir, ContextFile)) } // there may be none

// host waits for the lock, and then runs the mesh until this process stops.
func (s Shared) host(stop agents.Stop, lock *flock.Flock) error {
	if _, err := lock.TryLockContext(stop.Drain, hostPoll); err != nil {
		return unlessStopped(stop, err)
	}
	s.forgetHost()
	defer s.forgetHost()
	token, users := rand.Text(), filepath.Join(s.Dir, hostUsers)
	service, err := s.Load()
	if err == nil {
		err = os.WriteFile(users, fmt.Appendf(nil, "authorization { token: %q }\n", token), 0o600)
	}
	if err != nil {
		return err
	}
	service.Listening = func(url string) error {
		return os.WriteFile(filepath.Join(s.Dir, ContextFile), []byte(schemas.JSON(hostAddress{url, token})+"\n"), 0o600)
	}
	err = service.Embedded(stop, mesh.Config{Dir: s.Dir, Listen: "127.0.0.1:0", Access: users})
	if errors.Is(err, mesh.ErrInUse) {
		return fmt.Errorf("%w: if that is stagebell serve, name it with --server", err)
	}
	return err
}

// connect returns once there is a host.
func (s Shared) connect(ctx context.Context) (*nats.Conn, error) {
	d := &hostDialer{file: filepath.Join(s.Dir, ContextFile)}
	for {
		nc, err := client.Connect("nats://127.0.0.1", nats.SetCustomDialer(d), nats.TokenHandler(func() string { return d.last.Load().Token }),
			nats.IgnoreAuthErrorAbort(), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		if err == nil || task.Sleep(ctx, hostPoll) != nil {
			return nc, err
		}
	}
}

// hostDialer ignores the address that it is given. A file that is still being written is only a failed try.
type hostDialer struct {
	file string
	last atomic.Pointer[hostAddress]
}

func (d *hostDialer) Dial(network, _ string) (net.Conn, error) {
	host := new(hostAddress)
	data, err := os.ReadFile(d.file)
	if err = cmp.Or(err, json.Unmarshal(data, host)); err != nil {
		return nil, err
	}
	d.last.Store(host)
	return net.DialTimeout(network, strings.TrimPrefix(host.URL, "nats://"), time.Second)
}
