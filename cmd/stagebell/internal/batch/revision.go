package batch

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/cmd/stagebell/internal/differ"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// looksAtOnce is how many rows' runs are looked up at a time.
const looksAtOnce = 64

// RevisionError is a row whose run is of another revision than the newest.
type RevisionError struct {
	Where string
	Run   string
	// Changed is the machine, or something that it calls.
	Changed string
}

func (e *RevisionError) Error() string {
	return fmt.Sprintf("%s has the run %s, which began before %s was changed", e.Where, e.Run, e.Changed)
}

// CheckRevisions returns a [*RevisionError] if any row would get an older revision's result. It starts nothing.
func (b *Batch) CheckRevisions(ctx context.Context, f *File) error {
	mayHaveRuns := false
	for run, err := range b.Client.List(ctx, client.Filter{Machine: f.reading.Callee.Name, Limit: 1, Brief: true}) {
		mayHaveRuns = run.ID != "" || err != nil // a listing that has failed rules nothing out
	}
	if !mayHaveRuns {
		return nil
	}
	newest, err := newestRevisions(ctx, b.Client, f.reading.Callee.Name)
	if err != nil {
		return err
	}
	group, looking := errgroup.WithContext(ctx)
	group.SetLimit(looksAtOnce + 1)
	group.Go(func() error {
		for r, err := range f.rows(b.Label) {
			if err != nil || looking.Err() != nil {
				return err
			}
			if r.fault == nil {
				group.Go(func() error { return newest.check(looking, r) })
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// revisions are the definitions that a run would have if it started now.
type revisions struct {
	client  *client.Client
	sources []schemas.Source // of the machine, and of all that it calls at any depth

	mu      sync.Mutex
	changed map[uint64]string // by catalog: the first name that differs there, or ""
}

func newestRevisions(ctx context.Context, c *client.Client, name string) (*revisions, error) {
	r := &revisions{client: c, changed: map[uint64]string{}}
	seen := map[string]bool{name: true}
	for names := []string{name}; len(names) > 0; names = names[1:] {
		source, err := r.source(ctx, names[0], 0)
		if err != nil {
			return nil, err
		}
		r.sources = append(r.sources, source)
		if source.Text == "" {
			continue
		}
		callee, err := machine.Compile(source)
		if err != nil {
			return nil, err
		}
		for _, next := range callee.Callees() {
			if !seen[next] {
				names, seen[next] = append(names, next), true
			}
		}
	}
	return r, nil
}

// source has no text for an agent that only its workers know.
func (r *revisions) source(ctx context.Context, name string, catalog uint64) (schemas.Source, error) {
	source, err := r.client.Source(ctx, name, catalog)
	if schemas.CodeOf(err) == schemas.CodeNotFound {
		return schemas.Source{Name: name}, nil
	}
	return source, err
}

func (r *revisions) check(ctx context.Context, row row) error {
	run, err := r.client.Peek(ctx, row.start.ID)
	if code := schemas.CodeOf(err); code != "" && code != schemas.CodeUnavailable {
		return nil // there is no run, or the row's result will say what is wrong with it
	}
	if err != nil {
		return err
	}
	changed, err := r.changedSince(ctx, run.Catalog)
	if err != nil || changed == "" {
		return err
	}
	return &RevisionError{Where: where(row.line, row.file), Run: run.ID, Changed: changed}
}

func (r *revisions) changedSince(ctx context.Context, catalog uint64) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if name, known := r.changed[catalog]; known {
		return name, nil
	}
	for _, newest := range r.sources {
		old, err := r.source(ctx, newest.Name, catalog)
		if err != nil {
			return "", err
		}
		if old.Text != newest.Text || differ.Entries(old, newest) {
			r.changed[catalog] = newest.Name
			return newest.Name, nil
		}
	}
	r.changed[catalog] = ""
	return "", nil
}
