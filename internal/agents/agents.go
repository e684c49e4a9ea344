// Package agents turns the agent entries of definition files into a running worker.
package agents

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/command"
)

// Handlers holds a handler for each agent, by its full name.
type Handlers map[string]stageworker.Handler

// New makes a handler for each entry, and reports every entry that cannot have one.
func New(entries []schemas.Agent) (Handlers, error) {
	handlers := Handlers{}
	var faults []error
	for _, entry := range entries {
		handler, err := newHandler(entry)
		if err != nil {
			faults = append(faults, err)
		}
		handlers[entry.ID] = handler
	}
	return handlers, errors.Join(faults...)
}

func newHandler(entry schemas.Agent) (stageworker.Handler, error) {
	if entry.Type == "command" {
		return command.New(entry)
	}
	return nil, fmt.Errorf("agent %s has the type %s, and this version serves only command agents: remove its entry, and serve it with a worker of your own",
		entry.ID, entry.Type)
}

// Stop is the two ways in which a worker is told to end.
type Stop struct {
	// Drain ends when the worker is to take no more calls, and finish those that it has.
	Drain context.Context
	// Abort ends when it is to cancel those too, and give them back.
	Abort context.Context
}

// Serve runs a worker until it is stopped and its handlers have returned. It calls ready once every
// agent has its queue.
func (h Handlers) Serve(stop Stop, nc *nats.Conn, config stageworker.Config, ready func()) error {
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
	done := make(chan error, 1)
	go func() { done <- worker.Run(stop.Drain) }()
	select {
	case <-worker.Ready():
		ready()
		return <-done
	case err := <-done:
		return err
	}
}
