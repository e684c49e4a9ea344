package coordinator

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/schemas"
)

// purges holds the trees that are being removed. A root's record is marked first and removed last, so a
// purge that is cut short is taken up again by the next leader.
type purges struct {
	mu      sync.Mutex
	done    map[string]chan struct{}
	queue   []queuedPurge
	running bool
}

type queuedPurge struct {
	root string
	// inbox is how far that must be trimmed first. Else a new leader could take the run's start again, and
	// with the run gone, do it all twice.
	inbox uint64
}

// startPurge returns a channel that is closed once a marked run's tree is gone.
func (l *leader) startPurge(root string) <-chan struct{} {
	p := &l.purges
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done == nil {
		p.done = map[string]chan struct{}{}
	}
	if p.done[root] == nil {
		p.done[root], p.queue = make(chan struct{}), append(p.queue, queuedPurge{root, l.inbox.seen.reached.Load()})
	}
	if !p.running {
		p.running = true
		l.tasks.Go(l.purgeQueued)
	}
	return p.done[root]
}

// purgeQueued takes one tree at a time, since each purge holds up the stream's writes for a moment.
func (l *leader) purgeQueued() {
	for p := &l.purges; ; {
		p.mu.Lock()
		if p.running = len(p.queue) > 0; !p.running {
			p.mu.Unlock()
			return
		}
		root, inbox := p.queue[0].root, p.queue[0].inbox
		p.queue = p.queue[1:]
		p.mu.Unlock()
		if l.inbox.trimmed.await(l.ctx, inbox) != nil {
			return
		}
		if err := l.persist(l.ctx, "purging run "+root, func() error { return l.purgeTree(root, true) }); l.ctx.Err() != nil {
			return
		} else if err != nil {
			l.log.Error().Err(err).Str("run", root).Msg("cannot purge a run")
		}
		p.mu.Lock()
		close(p.done[root])
		delete(p.done, root)
		p.mu.Unlock()
	}
}

func (l *leader) purgeTree(run string, root bool) error {
	newest, err := l.store.Newest(l.ctx, run)
	if err != nil || newest.Record == nil || root && !newest.Record.Purging {
		return err
	}
	load := l.store.Loader(l.ctx, newest.Record.Root())
	for revision, err := range l.store.Revisions(l.ctx, run, 0, newest.Seq) {
		var events []schemas.Event
		if err == nil {
			events, err = reducer.Events(revision.Record, load)
		}
		if err != nil && !errors.Is(err, schemas.ErrNoValue) { // the values go only after the last child
			return err
		}
		if err := l.forgetCalls(revision.Record); err != nil {
			return err
		}
		for _, e := range events {
			if e.Type == schemas.EventDelegate && e.ChildRun != "" {
				if err := l.purgeTree(e.ChildRun, false); err != nil {
					return err
				}
			}
		}
	}
	if root {
		err := l.store.PurgeValues(l.ctx, run)
		if life := newest.Record.Life; life != "" {
			err = errors.Join(err, l.store.Forget(l.ctx, run, life))
		}
		if err != nil {
			return err
		}
	}
	if err := l.store.PurgeRun(l.ctx, run, newest.Seq); err != nil {
		return err
	}
	// The watch does not see a purge. The run's actor does, in its place among any new starts of that id.
	_, err = l.await(l.ctx, run, letter{message: reducer.Tick{}, reload: true})
	return err
}

// forgetCalls removes what a revision's calls have remembered in their run's own threads, if it has no life.
func (l *leader) forgetCalls(record *schemas.Record) error {
	if record.Life != "" || len(record.Calls) == 0 {
		return nil
	}
	env, err := l.environment(l.ctx, record)
	if err != nil {
		return err
	}
	for _, s := range reducer.EffectsOf(env.Env, record, reducer.Progress{}, nil).Summons {
		if record.Thread == "" || s.Thread != record.Thread || record.Parent != nil && strings.HasPrefix(s.Thread, record.Root()+"/") {
			err = errors.Join(err, l.store.ForgetCall(l.ctx, record.Root(), s.Key))
		}
	}
	return err
}

func (l *leader) purge(ctx context.Context, request *schemas.RunRequest) (struct{}, error) {
	if _, err := l.newest(ctx, request.Run); err != nil {
		return struct{}{}, err
	}
	refusal, err := l.await(ctx, request.Run, letter{message: reducer.Purge{}})
	if refusal != nil && !errors.Is(refusal, reducer.ErrNoRun) {
		err = &schemas.APIError{Code: schemas.CodeRefused, Message: refusal.Error()}
	}
	if err != nil {
		return struct{}{}, err
	}
	select {
	case <-l.startPurge(request.Run):
		return struct{}{}, nil
	case <-ctx.Done():
		return struct{}{}, errors.New("the purge goes on")
	}
}
