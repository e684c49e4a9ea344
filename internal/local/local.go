// Package local carries out one run with a server, a coordinator and workers of its own, on a store
// that holds nothing else.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/schemas"
)

// Job is a run to start or, if its id has a store, to resume.
type Job struct {
	Start client.Start
	// HasInput tells an empty input from none. Without one, a resumed run keeps its own.
	HasInput bool
	Sources  []schemas.Source
	Handlers agents.Handlers
	// App, unless it is nil, is the connection for nats agents.
	App *nats.Conn
	// Concurrency bounds the calls to each agent.
	Concurrency int
	// Stores is the folder that has a store for each run.
	Stores string
	Log    zerolog.Logger
}

// Run is a run that is open in this process.
type Run struct {
	ID string
	// Resumed means that an earlier process started it.
	Resumed bool
	// Dir is its store.
	Dir    string
	Client *client.Client

	job  Job
	mesh *mesh.Mesh
}

// Open starts or finds the run. No agent is called before [Run.Drive].
func Open(ctx context.Context, job Job) (*Run, error) {
	job.Start.ID = cmp.Or(job.Start.ID, client.NewID())
	if err := naming.Check("run id", job.Start.ID); err != nil {
		return nil, err
	}
	r := &Run{ID: job.Start.ID, Dir: filepath.Join(job.Stores, job.Start.ID), job: job}
	if err := os.MkdirAll(job.Stores, 0o700); err != nil {
		return nil, err
	}
	_, err := os.Stat(r.Dir)
	fresh := errors.Is(err, os.ErrNotExist)
	if r.mesh, err = mesh.Start(ctx, mesh.Config{Dir: r.Dir, Sources: job.Sources, Log: job.Log}); err != nil {
		return nil, err
	}
	r.Client = r.mesh.Client()
	if err := r.begin(ctx); err != nil {
		return nil, errors.Join(err, r.Close(!fresh || r.Resumed))
	}
	return r, nil
}

func (r *Run) begin(ctx context.Context) error {
	kept, err := r.Client.Peek(ctx, r.ID)
	r.Resumed = schemas.CodeOf(err) != schemas.CodeNotFound
	if r.Resumed {
		if err != nil {
			return err
		}
		return r.resume(ctx, kept)
	}
	_, err = r.Client.Start(ctx, r.job.Start)
	return err
}

// resume checks that what is given is what the run was started with. The input, the fields and the
// thread may each be left out.
func (r *Run) resume(ctx context.Context, kept *schemas.Run) error {
	start := r.job.Start
	if kept.Machine != start.Machine {
		return fmt.Errorf("run %s is a run of %s, not of %s: choose another --id", r.ID, kept.Machine, start.Machine)
	}
	loaded, err := r.Client.Load(ctx, r.ID, kept.Stored["input"])
	if err != nil {
		return err
	}
	input := codec.Text(loaded)
	if !r.job.HasInput {
		start.Input = input
	}
	start.Thread = cmp.Or(start.Thread, kept.Thread)
	if start.Input == input && start.Thread == kept.Thread && len(start.Context)+len(start.Text)+len(start.Files) == 0 {
		return nil
	}
	_, err = r.Client.Start(ctx, start) // which now only compares
	return err
}

// Close stops the mesh, and removes the store unless it is to be kept.
func (r *Run) Close(keep bool) error {
	if err := r.mesh.Close(); err != nil || keep {
		return err
	}
	return os.RemoveAll(r.Dir)
}
