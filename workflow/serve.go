package workflow

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Apply has a worker serve the functions of the workflow and its children, and makes the workflow the
// mesh's newest revision of its name. Call it again after a change: new runs take the new revision, and
// running ones keep theirs. With a nil worker it only applies, as a job that deploys does.
func (w *Workflow) Apply(ctx context.Context, c *client.Client, worker *stageworker.Worker) error {
	_, err := w.build().apply(ctx, c, worker, false)
	return err
}

// Handle is [Workflow.Apply] for a worker whose key may not apply definitions: an operator does that.
func (w *Workflow) Handle(worker *stageworker.Worker) error {
	if worker == nil {
		return errors.New("there is no worker to serve the workflow's functions")
	}
	return w.build().handle(worker)
}

// Agents returns the names under which the workflow's functions and agents are served.
func (w *Workflow) Agents() []string { return slices.Sorted(maps.Keys(w.build().handlers)) }

func (b *build) handle(worker *stageworker.Worker) error {
	if err := b.findings.Err(); err != nil || worker == nil {
		return err
	}
	for name, handler := range b.handlers {
		worker.Handle(name, handler)
	}
	return nil
}

func (b *build) apply(ctx context.Context, c *client.Client, worker *stageworker.Worker, startUp bool) ([]schemas.Applied, error) {
	if err := b.handle(worker); err != nil {
		return nil, err
	}
	sources := slices.Clone(b.set.Sources)
	for i, callee := range b.set.Callees {
		if callee.Machine == nil {
			sources[i].Entry = limitEntry
		}
	}
	for d, err := range c.Definitions(ctx) {
		if err != nil {
			return nil, err
		}
		if d.Entry == limitEntry && b.set.Callee(d.Name) == nil && b.handlers[d.Name] != nil {
			sources = append(sources, limitSource(d.Name, schemas.Limit{}))
		}
	}
	return c.Deploy(ctx, client.Change{Sources: sources, StartUp: startUp})
}

// Serve applies the workflow, unless it is as at the last start of a program that served it, so that a restart
// undoes no later apply or rollback. It serves the functions until ctx ends, and then finishes those under way.
func (w *Workflow) Serve(ctx context.Context, nc *nats.Conn, config stageworker.Config) error {
	c, err := client.New(nc, client.Config{Namespace: config.Namespace})
	if err != nil {
		return err
	}
	worker := stageworker.New(nc, config)
	applied, err := w.build().apply(ctx, c, worker, true)
	if err != nil {
		return err
	}
	observe.LogStartUp(&config.Log, applied)
	return worker.Run(ctx)
}
