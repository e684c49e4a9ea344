package llm_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// rig is a mesh whose model agents all talk to one scripted server.
type rig struct {
	*meshtest.Mesh
	t         *testing.T
	ctx       context.Context
	server    *fake.Server
	format    fake.Format
	price     schemas.Price
	functions []tool.Tool
	agents    []*llm.Agent
	stop      func()
}

func script(t *testing.T, replies ...fake.Reply) *rig { return newRig(t, fake.New(t, replies...)) }

func newRig(t *testing.T, server *fake.Server) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	price := schemas.Price{Input: 1e5, Output: 2e5} // a default reply costs 2
	return &rig{Mesh: meshtest.New(t), t: t, ctx: ctx, server: server, format: fake.Messages, price: price, stop: func() {}}
}

// serve applies a definition, in which MODEL stands for the server, and serves it with a new worker.
// The last worker is aborted first, and gives its calls back.
func (r *rig) serve(yaml string) *rig {
	r.t.Helper()
	spec := r.server.Entry(r.format)
	spec.Price = &r.price
	yaml = strings.ReplaceAll(yaml, "MODEL", schemas.JSON(spec))
	r.stop()
	r.Apply(yaml)
	set, _ := machine.Parse(machine.File{Name: "agents.yaml", Data: []byte(yaml)})
	worker := stageworker.New(r.Conn(), stageworker.Config{})
	for _, entry := range set.Agents {
		agent, err := llm.New(entry, llm.Config{Functions: r.functions})
		if err != nil {
			r.t.Fatal(err)
		}
		r.t.Cleanup(func() { agent.Close() })
		agent.Hurry()
		r.agents = append(r.agents, agent)
		worker.Handle(entry.ID, agent.Handle)
	}
	var running sync.WaitGroup
	running.Go(func() { _ = worker.Run(context.WithoutCancel(r.ctx)) })
	r.stop = sync.OnceFunc(func() {
		worker.Abort()
		running.Wait()
	})
	r.t.Cleanup(r.stop)
	return r
}

// react serves the agent "aide", with more keys for its entry.
func (r *rig) react(keys string) *rig { r.t.Helper(); return r.serve(aide(keys)) }

func aide(keys string) string {
	return "agents: [{ id: aide, type: react, model: MODEL, " + keys + " }]\n"
}

// tool registers a function that takes any object, and returns its entry.
func (r *rig) tool(name string, run func(context.Context, tool.Call) (string, error)) string {
	r.functions = append(r.functions, tool.Tool{Name: name, Parameters: []byte(`{"type":"object"}`), Run: run})
	return fmt.Sprintf("{ name: %q, type: function, function: %[1]q }", name)
}

// ledger is a tool that notes its calls, and returns "ok".
type ledger struct {
	mu    sync.Mutex
	calls []tool.Call
}

func (l *ledger) run(_ context.Context, call tool.Call) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, call)
	return "ok", nil
}

func (l *ledger) all() []tool.Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calls)
}

func (r *rig) start(start client.Start) string {
	r.t.Helper()
	id, err := r.Client().Start(r.ctx, start)
	if err != nil {
		r.t.Fatal(err)
	}
	return id
}

func (r *rig) wait(id string) *schemas.Run {
	r.t.Helper()
	run, err := r.Client().Wait(r.ctx, id)
	if err != nil {
		r.t.Fatal(err)
	}
	return run
}

func (r *rig) run(name, input string) *schemas.Run {
	r.t.Helper()
	return r.wait(r.start(client.Start{Machine: name, Input: input}))
}

func (r *rig) wantOutput(run *schemas.Run, want string) {
	r.t.Helper()
	if run.Status != schemas.StatusCompleted || run.Output == nil || *run.Output != want {
		r.t.Fatalf("want the output %q, got %s", want, codec.Cut(schemas.JSON(run), 2000))
	}
}

func (r *rig) wantError(run *schemas.Run, kind schemas.Kind, text string) {
	r.t.Helper()
	if run.Error == nil || run.Status != schemas.StatusFailed || run.Error.Kind != kind || !strings.Contains(run.Error.Message, text) {
		r.t.Fatalf("want a %s error with %q, got %s", kind, text, schemas.JSON(run))
	}
}

// requests returns what the server has had, which must be n valid requests.
func (r *rig) requests(n int) []*fake.Request {
	r.t.Helper()
	requests := r.server.Requests()
	for i, request := range requests {
		if request.Refused != "" {
			r.t.Fatalf("request %d was refused: %s", i, request.Refused)
		}
	}
	if len(requests) != n {
		r.t.Fatalf("there were %d requests, want %d", len(requests), n)
	}
	return requests
}

func (r *rig) events(run string, kind schemas.EventType) (events []schemas.Event) {
	r.t.Helper()
	for e, err := range r.Client().History(r.ctx, run) {
		if err != nil {
			r.t.Fatal(err)
		}
		if e.Type == kind {
			events = append(events, e)
		}
	}
	return events
}

// calls makes a reply of pairs of a name and its arguments.
func calls(pairs ...string) fake.Reply {
	reply := fake.Reply{Thinking: "hm"}
	for pair := range slices.Chunk(pairs, 2) {
		reply.Calls = append(reply.Calls, model.Call{Name: pair[0], Arguments: pair[1]})
	}
	return reply
}

func says(text string) fake.Reply { return fake.Reply{Text: text} }

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, not := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == not {
			t.Errorf("want %q in %q", part, codec.Cut(text, 3000))
		}
	}
}

// wantResults checks one part of each result of a message, as wantIn does.
func wantResults(t *testing.T, m model.Message, parts ...string) {
	t.Helper()
	if len(m.Results) != len(parts) {
		t.Fatalf("want %d results, got %+v", len(parts), m)
	}
	for i, part := range parts {
		wantIn(t, m.Results[i].Text, part)
	}
}
