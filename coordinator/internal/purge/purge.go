// Package purge removes trees of runs. A root's record is marked first and removed last, so a purge that
// is cut short is taken up again by the next leader.
package purge

import (
	"errors"
	"strings"
	"sync"

	"github.com/stagebell/stagebell/coordinator/internal/inbox"
	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Purges is one term's. It is safe for concurrent use.
type Purges struct {
	Tasks *task.Group
	Store *store.Store
	Env   reducer.Env
	Inbox *inbox.Inbox
	Runs  *runs.Runs

	mu      sync.Mutex
	done    map[string]chan struct{}
	queue   []queued
	running bool
}

type queued struct {
	root string
	// inbox is how far that must be trimmed first. Else a new leader could take the run's start again, and
	// with the run gone, do it all twice.
	inbox uint64
}

// Start returns a channel that is closed once a marked run's tree is gone.
func (p *Purges) Start(root string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done == nil {
		p.done = map[string]chan struct{}{}
	}
	if p.done[root] == nil {
		p.done[root], p.queue = make(chan struct{}), append(p.queue, queued{root, p.Inbox.Seen()})
	}
	if !p.running {
		p.running = true
		p.Tasks.Go(p.run)
	}
	return p.done[root]
}

// run takes one tree at a time, since each purge holds up the stream's writes for a moment.
func (p *Purges) run() {
	for {
		p.mu.Lock()
		p.running = len(p.queue) > 0
		if !p.running {
			p.mu.Unlock()
			return
		}
		next := p.queue[0]
		p.queue = p.queue[1:]
		p.mu.Unlock()
		if p.Inbox.AwaitTrimmed(p.Tasks, next.inbox) != nil {
			return
		}
		// Whoever asks from now on may mean the next run with that id.
		p.mu.Lock()
		done := p.done[next.root]
		delete(p.done, next.root)
		p.mu.Unlock()
		err := p.Tasks.Persist(p.Tasks, "purging run "+next.root, func() error { return p.tree(next.root, true) })
		if p.Tasks.Err() != nil {
			return
		}
		if err != nil {
			p.Tasks.Log.Error().Err(err).Str("run", next.root).Msg("cannot purge a run")
		}
		close(done)
	}
}

func (p *Purges) tree(run string, root bool) error {
	newest, err := p.Store.Newest(p.Tasks, run)
	if err != nil || newest.Record == nil || root && !newest.Record.Purging {
		return err
	}
	for revision, err := range p.Store.Revisions(p.Tasks, run, 0, newest.Seq) {
		if err == nil {
			err = p.revision(revision.Record)
		}
		if err != nil {
			return err
		}
	}
	if root {
		err := p.Store.PurgeValues(p.Tasks, run)
		if life := newest.Record.Life; life != "" {
			err = errors.Join(err, p.Store.Forget(p.Tasks, run, life))
		}
		if err != nil {
			return err
		}
	}
	if err := p.Store.PurgeRun(p.Tasks, run, newest.Seq); err != nil {
		return err
	}
	// The watch does not see a purge. The run's actor does, in its place among any new starts of that id.
	_, err = p.Runs.Ask(run, engine.Input{Message: reducer.Tick{}, Repeat: engine.RepeatAll})
	return err
}

// revision removes the children that a revision has started.
func (p *Purges) revision(record *schemas.Record) error {
	events, err := reducer.Events(record, p.Env.Values(record))
	if err != nil && !errors.Is(err, schemas.ErrNoValue) { // the values go only after the last child
		return err
	}
	for _, e := range events {
		if e.Type == schemas.EventDelegate && e.ChildRun != "" {
			if err := p.tree(e.ChildRun, false); err != nil {
				return err
			}
		}
	}
	if record.Life != "" || len(record.Calls) == 0 {
		return nil
	}
	// With no life, its own threads may hold the entries of other runs too.
	reading, err := reducer.Read(p.Env, record)
	for i := 0; err == nil && i < len(record.Calls); i++ {
		s := reading.SummonOf(record.Token(&record.Calls[i]))
		if s != nil && (s.Thread != record.Thread || record.Parent != nil && strings.HasPrefix(s.Thread, record.Root()+"/")) {
			err = p.Store.ForgetCall(p.Tasks, record.Root(), s.Key)
		}
	}
	return err
}
