package stageworker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// office is a machine of one call to the agent, with more settings for that state.
func office(settings string) string {
	return `
fsm:
  name: office
  initialState: file
  context:
    count: {type: int, input: true}
    papers: {type: list, input: true}
    scan: {type: blob, input: true}
    copy: {type: blob}
    index: {type: json}
  states:
    file: {call: clerk, transitions: [{toState: end}], ` + settings + `}
    end: {terminal: true}`
}

func newOffice(t *testing.T, lease time.Duration, settings string) *meshtest.Mesh {
	m := meshtest.Start(t, mesh.Config{Lease: lease})
	m.Apply(office(settings))
	return m
}

func join(t *testing.T, m *meshtest.Mesh, h stageworker.Handler) *running {
	t.Helper()
	w := start(t, natstest.Connect(t, m.URL()), 4, agent, h)
	next(t, w.Ready())
	return w
}

func begin(t *testing.T, m *meshtest.Mesh) string {
	return must(m.Client().Start(t.Context(), client.Start{Machine: "office"}))
}

func output(t *testing.T, run *schemas.Run) string {
	t.Helper()
	if run.Status != schemas.StatusCompleted || run.Output == nil {
		t.Fatalf("the run is %s: %v", run.Status, run.Error)
	}
	return *run.Output
}

func losses(t *testing.T, m *meshtest.Mesh, run string) (n int) {
	for event, err := range m.Client().History(t.Context(), run) {
		check(t, err)
		if event.Type == schemas.EventLost {
			n++
		}
	}
	return n
}

type brittle struct{}

func (brittle) MarshalJSON() ([]byte, error) { panic("snapped") }

func TestFailures(t *testing.T) {
	t.Setenv("ARCHIVE_KEY", "open-sesame")
	m := newOffice(t, 0, "retry: {attempts: 2, backoff: 1ms}, writes: [copy, index]")
	give := func(r result, err error) func() (result, error) { return func() (result, error) { return r, err } }
	fail := func(err error) func() (result, error) { return give(result{}, err) }
	for _, c := range []struct {
		do       func() (result, error)
		kind     schemas.Kind
		attempts int64
		message  string
	}{
		{fail(errors.New("no ink")), schemas.KindFailed, 2, "no ink"},
		{fail(fmt.Errorf("drawer: %w", stageworker.Final(errors.New("locked")))), schemas.KindFailed, 1, "drawer: locked"},
		{fail(fmt.Errorf("desk: %w", &schemas.Error{Kind: schemas.KindGuardrail, Message: "rude", Final: true})), schemas.KindGuardrail, 1, "desk: rude"},
		{fail(errors.New("open-sesame is wrong \xff")), schemas.KindFailed, 2, "*** is wrong \ufffd"},
		{fail(errors.New(strings.Repeat("é", 1<<20))), schemas.KindFailed, 2, "éé…"},
		{func() (result, error) { panic("jammed") }, schemas.KindFailed, 2, "panic: jammed"},
		{func() (result, error) { return *(*result)(nil), nil }, schemas.KindFailed, 2, "(mesh_test.go:"},
		{func() (result, error) { runtime.Goexit(); return result{}, nil }, schemas.KindFailed, 2, "runtime.Goexit"},
		{give(result{Data: brittle{}}, nil), schemas.KindFailed, 2, "brittle.MarshalJSON"},
		{give(result{Set: map[string]any{"copy": iotest.ErrReader(errors.New("torn"))}}, nil), schemas.KindFailed, 2, "field copy: torn"},
		{give(result{Data: math.NaN()}, nil), schemas.KindInvalidOutput, 2, "the data: NaN"},
		{give(result{Set: map[string]any{"index": func() {}}}, nil), schemas.KindInvalidOutput, 2, "field index"},
		{give(result{Output: strings.Repeat("a", schemas.MaxValueBytes+1)}, nil), schemas.KindInvalidOutput, 2, "64 MiB"},
	} {
		var attempts atomic.Int64
		m.Handle(agent, func(context.Context, *call) (result, error) {
			attempts.Add(1)
			return c.do()
		})
		run := m.Run("office", "")
		if run.Error == nil {
			t.Fatalf("%s: the run is %s", c.message, run.Status)
		}
		contains(t, run.Error.Message, c.message)
		equal(t, c.message+": kind", run.Error.Kind, c.kind)
		equal(t, c.message+": attempts", attempts.Load(), c.attempts)
		equal(t, c.message+": is bounded text", utf8.ValidString(run.Error.Message) && len(run.Error.Message) <= schemas.MaxErrorBytes, true)
	}
}

func TestLargeValues(t *testing.T) {
	t.Parallel()
	m := newOffice(t, 0, "writes: [copy, index]")
	text, scan := strings.Repeat("é.", 1<<20), bytes.Repeat([]byte{0xff, 0}, schemas.PartBytes)
	papers := make([]int64, 100_000)
	for i := range papers {
		papers[i] = 1<<53 + int64(i)
	}
	m.Handle(agent, func(_ context.Context, c *call) (result, error) {
		must(io.Copy(c.OutputWriter(), c.InputReader()))
		equal(t, "input", must(c.Input()), text)
		return result{Output: "!", Set: map[string]any{
			"copy":  must(c.FieldReader("scan")),
			"index": must(stageworker.Field[[]int64](c, "papers")),
		}}, nil
	})
	run := must(m.Client().Run(t.Context(), client.Start{
		Machine: "office", Input: text, Context: map[string]any{"papers": papers}, Files: map[string]io.Reader{"scan": bytes.NewReader(scan)},
	}))
	equal(t, "output", output(t, run), text+"!")
	equal(t, "index", schemas.JSON(run.Context["index"]), schemas.JSON(papers))
	blob, _ := schemas.BlobOf(run.Context["copy"])
	equal(t, "copy", string(must(io.ReadAll(m.Client().OpenBlob(t.Context(), run.ID, blob)))), string(scan))
}

func TestManyValuesThatTogetherOutgrowAMessage(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	var fields, names []string
	set := map[string]any{}
	for i := range 20 {
		name := fmt.Sprint("page", i)
		fields, names, set[name] = append(fields, name+": {type: string}"), append(names, name), strings.Repeat("p", 60_000)+name
	}
	m.Apply(`fsm: {name: book, initialState: write, context: {` + strings.Join(fields, ", ") + `}, states: {end: {terminal: true},
  write: {call: clerk, writes: [` + strings.Join(names, ", ") + `], transitions: [{toState: end}]}}}`)
	m.Handle(agent, func(context.Context, *call) (result, error) { return result{Set: set}, nil })
	equal(t, "context", schemas.JSON(m.Run("book", "").Context), schemas.JSON(set))
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	m := newOffice(t, 0, "timeout: 30ms")
	m.Handle(agent, newGate().handle) // which returns a result once cancelled
	equal(t, "kind", m.Run("office", "").Error.Kind, schemas.KindTimeout)
}

func TestCancelReachesTheHandler(t *testing.T) {
	t.Parallel()
	m, g := newOffice(t, 10*time.Minute, ""), newGate()
	w := join(t, m, g.handle)
	id := begin(t, m)
	ctx := next(t, g.entered)
	check(t, m.Client().Cancel(t.Context(), id))
	next(t, ctx.Done())
	w.drain()
	check(t, next(t, w.ended))
}

func TestSlowIsNotDead(t *testing.T) {
	t.Parallel()
	m, g := newOffice(t, shortLease, ""), newGate()
	join(t, m, g.handle)
	join(t, m, g.handle)
	beats := make(chan *nats.Msg, 100)
	must(m.Conn().ChanSubscribe(topology.Write(ns, agent, "*"), beats))
	id := begin(t, m)
	for range 8 {
		next(t, beats)
	}
	g.pass()
	equal(t, "output", output(t, must(m.Client().Wait(t.Context(), id))), "filed")
	equal(t, "calls started", len(g.entered), 1)
}

func TestAnotherWorkerTakesOver(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lease  time.Duration
		end    func(*running)
		losses int
	}{
		"abort": {10 * time.Minute, (*running).Abort, 0},
		"death": {shortLease, func(w *running) { w.nc.Close() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, g := newOffice(t, c.lease, ""), newGate()
			first := join(t, m, g.handle)
			id := begin(t, m)
			ctx := next(t, g.entered)
			join(t, m, func(_ context.Context, c *call) (result, error) {
				return result{Output: fmt.Sprint("attempt ", c.Attempt)}, nil
			})
			c.end(first)
			equal(t, "Run failed", next(t, first.ended) != nil, c.losses > 0)
			equal(t, "cancelled", ctx.Err(), context.Canceled)
			wait, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			equal(t, "output", output(t, must(m.Client().Wait(wait, id))), "attempt 1")
			equal(t, "losses", losses(t, m, id), c.losses)
		})
	}
}

func TestRestartOfTheMeshRunsNoCallAgain(t *testing.T) {
	t.Parallel()
	config, g := mesh.Config{Dir: t.TempDir()}, newGate()
	m := meshtest.Start(t, config)
	m.Apply(office(""))
	join(t, m, g.handle)
	ids := []string{begin(t, m), begin(t, m)}
	next(t, g.entered)
	next(t, g.entered)
	config.Listen = strings.TrimPrefix(m.URL(), "nats://")
	check(t, m.Close())
	g.pass() // one ends during the outage, and one after it
	m = meshtest.Start(t, config)
	ids = append(ids, begin(t, m))
	next(t, g.entered)
	g.pass()
	g.pass()
	wait, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, id := range ids {
		equal(t, "output", output(t, must(m.Client().Wait(wait, id))), "filed")
		equal(t, "losses", losses(t, m, id), 0)
	}
	equal(t, "calls started again", len(g.entered), 0)
}

func TestQueueIsMadeAgain(t *testing.T) {
	t.Parallel()
	m := newOffice(t, 0, "")
	join(t, m, noop)
	check(t, must(jetstream.New(m.Conn())).DeleteConsumer(t.Context(), topology.SummonStream(ns), agent))
	wait, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	output(t, must(m.Client().Run(wait, client.Start{Machine: "office"})))
}

func TestDrainsUnderLoadRunEachCallOnce(t *testing.T) {
	t.Parallel()
	m := newOffice(t, 0, `forEach: context.papers, concurrency: 200`)
	var calls atomic.Int64
	progress := make(chan struct{}, 1)
	work := func(context.Context, *call) (result, error) {
		if calls.Add(1)%100 == 0 {
			select {
			case progress <- struct{}{}:
			default:
			}
		}
		return result{}, nil
	}
	id := must(m.Client().Start(t.Context(), client.Start{Machine: "office", Context: map[string]any{"papers": make([]int, 1500)}}))
	for calls.Load() < 600 {
		w := start(t, natstest.Connect(t, m.URL()), 16, agent, work)
		next(t, progress)
		w.drain()
		check(t, next(t, w.ended))
	}
	join(t, m, work)
	output(t, must(m.Client().Wait(t.Context(), id)))
	equal(t, "calls", calls.Load(), 1500)
	equal(t, "losses", losses(t, m, id), 0)
}

func TestHandleWhileRunningWithAnInboxPrefix(t *testing.T) {
	t.Parallel()
	m := newOffice(t, 0, "")
	nc := must(nats.Connect(m.URL(), nats.CustomInboxPrefix("team.inbox")))
	w := start(t, nc, 1, "idler", noop)
	next(t, w.Ready())
	writes := make(chan *nats.Msg, 10)
	must(m.Conn().ChanSubscribe(topology.Write(ns, agent, "*"), writes))
	w.Handle(agent, stageworker.Text(func(_ context.Context, in string) (string, error) { return in + in, nil }))
	next(t, w.Ready())
	equal(t, "output", output(t, m.Run("office", "ha")), "haha")
	contains(t, next(t, writes).Reply, "team.inbox.")
}

func TestSpend(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	var requests atomic.Int64
	m.Handle(agent, func(_ context.Context, c *call) (result, error) {
		for range 10 {
			requests.Add(1)
			if err := c.Spend(schemas.Usage{Requests: 1, OutputTokens: 40}); err != nil {
				return result{}, err
			}
		}
		return result{}, nil
	})
	m.Apply(office(""))
	equal(t, "usage", m.Run("office", "").Usage, schemas.Usage{Requests: 10, OutputTokens: 400})

	requests.Store(0)
	m.Apply(office("") + "\n  policy: {budget: {tokens: 100}}")
	equal(t, "kind", m.Run("office", "").Error.Kind, schemas.KindBudget)
	equal(t, "requests", requests.Load(), 3)
}
