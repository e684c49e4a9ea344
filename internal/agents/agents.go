// Package agents turns the agent entries of definition files into a running worker.
package agents

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/agents/request"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/a2a"
	"github.com/stagebell/stagebell/stageworker/command"
	"github.com/stagebell/stagebell/stageworker/llm"
	"github.com/stagebell/stagebell/subjects"
)

// Handlers holds a handler for each agent, by its full name.
type Handlers map[string]stageworker.Handler

// New makes a handler for each entry, and reports every entry that cannot have one. An empty namespace is the default.
func New(entries []schemas.Agent, namespace string) (Handlers, error) {
	ns, err := subjects.Parse(namespace)
	if err != nil {
		return nil, err
	}
	handlers := Handlers{}
	var faults []error
	for _, entry := range entries {
		handler, err := newHandler(entry, ns)
		if err != nil {
			faults = append(faults, err)
		}
		handlers[entry.ID] = handler
	}
	return handlers, errors.Join(faults...)
}

// Hashes returns the hash of each entry, by its full name.
func Hashes(entries []schemas.Agent) map[string]string {
	hashes := make(map[string]string, len(entries))
	for _, entry := range entries {
		hashes[entry.ID] = spec.EntryHash(entry)
	}
	return hashes
}

func newHandler(entry schemas.Agent, ns subjects.Namespace) (stageworker.Handler, error) {
	switch entry.Type {
	case schemas.AgentCommand:
		return command.New(entry)
	case schemas.AgentA2A:
		return a2a.New(entry)
	case schemas.AgentHTTP:
		return request.HTTP(entry)
	case schemas.AgentNATS:
		return request.NATS(entry, ns)
	}
	agent, err := llm.New(entry, llm.Config{})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if used, ok := ctx.Value(usedAgents{}).(*sync.Map); ok {
			used.Store(agent, nil)
		}
		return agent.Handle(ctx, call)
	}, nil
}

// usedAgents is the context key of the model agents that Serve is to close. One that is never called
// has opened nothing.
type usedAgents struct{}

// Stop is the two ways in which a worker is told to end.
type Stop struct {
	// Drain ends when the worker is to take no more calls, and finish those that it has.
	Drain context.Context
	// Abort ends when it is to cancel those too, and give them back.
	Abort context.Context
}

// Serve runs a worker until it is stopped and its handlers have returned, and then ends their MCP
// servers and connections. It calls ready once every agent has its queue. App, unless it is nil, is for nats agents.
func (h Handlers) Serve(stop Stop, nc, app *nats.Conn, config stageworker.Config, ready func()) error {
	if len(h) == 0 {
		ready()
		<-stop.Drain.Done()
		return nil
	}
	worker := stageworker.New(nc, config)
	for agent, handler := range h {
		worker.Handle(agent, handler)
	}
	defer context.AfterFunc(stop.Abort, worker.Abort)()
	var used sync.Map
	defer used.Range(func(agent, _ any) bool {
		if err := agent.(*llm.Agent).Close(); err != nil {
			config.Log.Warn().Err(err).Msg("a model agent did not close cleanly")
		}
		return true
	})
	done := make(chan error, 1)
	ctx := request.WithConn(context.WithValue(stop.Drain, usedAgents{}, &used), cmp.Or(app, nc))
	go func() { done <- worker.Run(ctx) }()
	select {
	case <-worker.Ready():
		ready()
		return <-done
	case err := <-done:
		return err
	}
}
