package stageworker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/subjects"
)

const (
	ns    = subjects.Default
	agent = "clerk"
	// patience only bounds a failing test.
	patience = 20 * time.Second
)

type (
	call   = stageworker.Call
	result = stageworker.Result
)

// rig is a real queue whose coordinator is the test, for the verdicts and faults that a real one
// gives only in a race.
type rig struct {
	t      testing.TB
	nc     *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
	work   streams.Queue
	lease  time.Duration
	wire   *wire // between the worker and the server

	version    atomic.Int64
	mute       atomic.Bool // hellos go unanswered
	noConsumer atomic.Bool // a hello makes none
	tokens     atomic.Int64
	hellos     chan schemas.Hello
	writes     chan write
	acks       chan string
	writing    *nats.Subscription
}

type write struct {
	protocol.Write
	msg *nats.Msg
}

func (w write) reply(verdict protocol.Verdict) { w.replyWith(protocol.Reply{Verdict: verdict}) }

func (w write) replyWith(reply protocol.Reply) { _ = w.msg.Respond(codec.Pack(reply)) }

func newRig(t testing.TB, lease time.Duration) *rig {
	t.Helper()
	server := natstest.Server(t)
	r := &rig{
		t: t, nc: natstest.Connect(t, server.ClientURL()), lease: lease, wire: newWire(t, server.Addr().String()),
		hellos: make(chan schemas.Hello, 1000), writes: make(chan write, 10_000), acks: make(chan string, 10_000),
	}
	r.version.Store(schemas.Version)
	r.js = must(jetstream.New(r.nc))
	r.work = must(kvcontext.Open(t.Context(), r.nc, ns, kvcontext.Options{})).Queue
	check(t, r.work.Ensure(t.Context()))
	r.stream = must(r.js.Stream(t.Context(), topology.SummonStream(ns)))
	must(r.nc.Subscribe(topology.Worker(ns, agent), r.welcome))
	r.listen()
	check(t, r.nc.Flush())
	return r
}

func now() schemas.Time { return schemas.TimeOf(time.Now()) }

func (r *rig) welcome(m *nats.Msg) {
	var hello schemas.Hello
	_ = json.Unmarshal(m.Data, &hello)
	if r.mute.Load() {
		return
	}
	welcome := protocol.Welcome{V: int(r.version.Load()), LeaseMS: int(r.lease.Milliseconds()), Now: now()}
	if !r.noConsumer.Load() {
		since, err := r.work.Open(context.Background(), agent, r.lease, 0)
		if err != nil {
			return
		}
		welcome.Since = since
	}
	select {
	case r.hellos <- hello:
	default:
	}
	_ = m.Respond([]byte(schemas.JSON(welcome)))
}

func (r *rig) listen() {
	r.writing = must(r.nc.Subscribe(topology.Write(ns, agent, "*"), func(m *nats.Msg) {
		w := write{msg: m}
		if err := codec.Unpack(m.Data, &w.Write); err != nil {
			r.t.Errorf("an unreadable write: %v", err)
		}
		r.writes <- w
	}))
}

// watchAcks records the words sent to JetStream, but for +WPI.
func (r *rig) watchAcks() {
	must(r.nc.Subscribe("$JS.ACK.>", func(m *nats.Msg) {
		if word := string(m.Data); word != "+WPI" {
			r.acks <- word
		}
	}))
	check(r.t, r.nc.Flush())
}

// running is a worker and its Run.
type running struct {
	*stageworker.Worker
	nc    *nats.Conn
	drain context.CancelFunc
	ended chan error
}

func start(t testing.TB, nc *nats.Conn, slots int, name string, h stageworker.Handler) *running {
	w := &running{Worker: stageworker.New(nc, stageworker.Config{Concurrency: slots}), nc: nc, ended: make(chan error, 1)}
	w.Handle(name, h)
	ctx, drain := context.WithCancel(context.Background())
	w.drain = drain
	var run sync.WaitGroup
	run.Go(func() { w.ended <- w.Run(ctx) })
	t.Cleanup(func() {
		nc.Close()
		run.Wait()
	})
	return w
}

func (r *rig) serve(slots int, h stageworker.Handler) *running {
	r.t.Helper()
	w := start(r.t, natstest.Connect(r.t, r.wire.url()), slots, agent, h)
	next(r.t, w.Ready())
	return w
}

// summon queues a call, and returns its token.
func (r *rig) summon(change ...func(*schemas.Summon)) string {
	s := r.newSummon()
	for _, f := range change {
		f(&s)
	}
	must(r.js.Publish(r.t.Context(), topology.Summon(ns, agent, s.Run, s.Token), codec.Pack(s)))
	return s.Token
}

func (r *rig) newSummon() schemas.Summon {
	return schemas.Summon{
		V: schemas.Version, Run: "r", Machine: "office", State: "file", Agent: agent, Attempt: 1, Time: now(),
		Token: strconv.FormatInt(r.tokens.Add(1), 10), Key: "k", Thread: "r", Input: schemas.Value{Inline: "form"},
	}
}

// expect returns the next write, which must have this op. It answers other alives with go.
func (r *rig) expect(op protocol.Op) write {
	r.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		switch w := next(r.t, r.writes); w.Op {
		case op:
			return w
		case protocol.OpAlive:
			w.reply(protocol.VerdictGo)
		default:
			r.t.Fatalf("got the write %+v, want the op %q", w.Write, op)
		}
	}
	r.t.Fatalf("no write with the op %q came", op)
	return write{}
}

// complete grants claims and takes results until n different calls have ended.
func (r *rig) complete(n int) {
	r.t.Helper()
	for done := map[string]bool{}; len(done) < n; {
		w := next(r.t, r.writes)
		if w.Op == protocol.OpResult {
			done[w.Token] = true
		}
		if done[w.Token] {
			w.reply(protocol.VerdictDone)
		} else {
			w.reply(protocol.VerdictGo)
		}
	}
}

func (r *rig) queue() *jetstream.ConsumerInfo {
	return must(r.stream.Consumer(r.t.Context(), agent)).CachedInfo()
}

// wire is a TCP proxy that can break.
type wire struct {
	listener net.Listener
	mu       sync.Mutex
	down     bool
	conns    []net.Conn
}

func newWire(t testing.TB, to string) *wire {
	w := &wire{listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(func() {
		w.listener.Close()
		w.cut()
	})
	go func() {
		for {
			near, err := w.listener.Accept()
			if err != nil {
				return
			}
			w.join(near, to)
		}
	}()
	return w
}

func (w *wire) join(near net.Conn, to string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down {
		near.Close()
		return
	}
	far, err := net.Dial("tcp", to)
	if err != nil {
		near.Close()
		return
	}
	w.conns = append(w.conns, near, far)
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go pass(near, far)
	go pass(far, near)
}

func (w *wire) url() string { return "nats://" + w.listener.Addr().String() }

func (w *wire) cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = true
	for _, conn := range w.conns {
		conn.Close()
	}
}

func (w *wire) mend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = false
}

// gate is a handler that shows its context, and returns when let through or cancelled.
type gate struct {
	entered chan context.Context
	open    chan struct{}
}

func newGate() gate { return gate{make(chan context.Context, 1000), make(chan struct{}, 1000)} }

func (g gate) handle(ctx context.Context, _ *call) (result, error) {
	g.entered <- ctx
	select {
	case <-g.open:
	case <-ctx.Done():
	}
	return result{Output: "filed"}, nil
}

func (g gate) pass() { g.open <- struct{}{} }

func noop(context.Context, *call) (result, error) { return result{}, nil }

func next[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
