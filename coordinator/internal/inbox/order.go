package inbox

import (
	"context"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// What the inbox has acknowledged goes before whatever comes later by another way. Each wait fails once the term has
// ended, since a request on HTTP outlasts that.

// AwaitStart returns once a run has been posted its start, if the inbox has one.
func (in *Inbox) AwaitStart(ctx context.Context, run string) error {
	state, err := in.parts.Clock.Set(ctx)
	if err == nil {
		err = in.AwaitTaken(ctx, state.Last)
	}
	if err == nil {
		in.postPassed(run)
	}
	return err
}

// AwaitStarts returns once admission has heard of every start that the inbox has now. Callers share their requests.
func (in *Inbox) AwaitStarts(ctx context.Context) error {
	for asked := in.looks.Load(); ; {
		found, err, _ := in.looking.Do("", func() (any, error) {
			number := in.looks.Add(1)
			state, err := in.parts.Clock.Set(in.parts.Tasks)
			return look{number, state.Last}, err
		})
		if err != nil {
			return err
		} else if l := found.(look); l.number > asked { // else it began before this call did
			return in.AwaitTaken(ctx, l.last)
		}
	}
}

type look struct{ number, last uint64 }

// AwaitTaken returns once every message up to a sequence has been posted, or passed over.
func (in *Inbox) AwaitTaken(ctx context.Context, last uint64) error {
	ctx, release := in.parts.Tasks.Bind(ctx)
	defer release()
	return in.posted.Await(ctx, last)
}

// AwaitAnswers returns once a run has been posted the answers that the inbox has for it.
func (in *Inbox) AwaitAnswers(ctx context.Context, run string) error {
	state, err := in.parts.Clock.Set(ctx)
	if err != nil {
		return err
	}
	ctx, release := in.parts.Tasks.Bind(ctx)
	defer release()
	return in.awaitAnswers(ctx, run, state.Last)
}

// AfterAnswers is [Inbox.AwaitAnswers] for many runs, none of which waits for another. It fails only if the term must end.
func (in *Inbox) AfterAnswers(runs []string, then func(run string)) error {
	tasks := in.parts.Tasks
	var state streams.State
	err := tasks.Persist(tasks, "reading the inbox", func() (err error) {
		state, err = in.parts.Clock.Set(tasks)
		return err
	})
	if err != nil {
		return err
	}
	for _, run := range runs {
		ancestors, known := in.knownAncestors(run, state.Last)
		if known && in.lastAnswer(run, ancestors, state.Last) <= in.posted.Reached() && in.coming(run, ancestors, state.Last) == nil {
			then(run)
			continue
		}
		tasks.Go(func() {
			if in.awaitAnswers(tasks, run, state.Last) == nil {
				then(run)
			}
		})
	}
	return nil
}

func (in *Inbox) awaitAnswers(ctx context.Context, run string, last uint64) error {
	ancestors, err := in.ancestors(ctx, run, last)
	if err == nil {
		err = in.posted.Await(ctx, in.lastAnswer(run, ancestors, last))
	}
	if err != nil {
		return err
	}
	return await(ctx, func() <-chan struct{} { return in.coming(run, ancestors, last) })
}

// knownAncestors returns a run's, as far as they can have an answer up to last. A table that is not complete may not know.
func (in *Inbox) knownAncestors(run string, last uint64) (ancestors []string, known bool) {
	if ancestors, whole := in.parts.Table.Lineage(run); whole {
		return ancestors, true
	}
	posted := in.posted.Reached()
	in.mu.Lock()
	defer in.mu.Unlock()
	return nil, posted >= last && (len(in.answers) == 0 || len(in.answers) == 1 && in.answers[run] != nil)
}

// ancestors reads those that are not known.
func (in *Inbox) ancestors(ctx context.Context, run string, last uint64) ([]string, error) {
	ancestors, known := in.knownAncestors(run, last)
	for !known && len(ancestors) <= schemas.MaxNesting {
		var record *stored.Record
		err := in.parts.Tasks.Persist(ctx, "reading a run", func() (err error) {
			record, err = in.parts.Record(run)
			return err
		})
		if record == nil || record.Parent == nil {
			return ancestors, err
		}
		run, known = record.Parent.Run, record.Parent.Run == record.Parent.Root
		ancestors = append(ancestors, run)
	}
	return ancestors, nil
}

// lastAnswer returns how far the inbox must be taken for a run and its ancestors to have all their answers
// up to last. It spares the run from waiting behind a flood for others.
func (in *Inbox) lastAnswer(run string, ancestors []string, last uint64) (seq uint64) {
	if last <= in.posted.Reached() {
		return last
	}
	p := &in.parts
	for _, run := range append(slices.Clip(ancestors), run) {
		for _, field := range []string{"", "*"} {
			m, err := p.Stream.Get(p.Tasks, streams.Query{LastFor: p.Namespace.Answer(run, field)})
			if err != nil {
				return last
			}
			seq = max(seq, m.Seq)
		}
	}
	return min(last, seq)
}

// coming returns what to wait for if an answer up to last may yet come to a run: down from an ancestor, or after
// it has been held. Otherwise it returns nil.
func (in *Inbox) coming(run string, ancestors []string, last uint64) <-chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	if seq := in.passable(ancestors, "", last); seq != 0 {
		return in.next(change{answered: seq})
	}
	if len(in.held[run]) > 0 && in.held[run][0].seq <= last {
		return in.next(change{held: run})
	}
	return nil
}

// passable returns the newest answer up to last that an ancestor may yet pass on, or 0. It is called with in.mu held.
func (in *Inbox) passable(ancestors []string, except string, last uint64) (seq uint64) {
	for _, run := range ancestors {
		open := in.answers[run]
		if n, _ := slices.BinarySearch(open, last+1); n > 0 && run != except {
			seq = max(seq, open[n-1])
		}
	}
	return seq
}

func (in *Inbox) closeAnswer(run string, seq uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.signal(change{answered: seq})
	switch open := in.answers[run]; {
	case len(open) == 1:
		delete(in.answers, run)
	case open[0] == seq:
		in.answers[run] = open[1:]
	default:
		in.answers[run] = slices.DeleteFunc(open, func(other uint64) bool { return other == seq })
	}
}

// AwaitAll returns once all that the inbox has now has been applied or refused. Under a flood that would take
// long, and it returns after some patience.
func (in *Inbox) AwaitAll(ctx context.Context, patience time.Duration) error {
	state, err := in.parts.Clock.Set(ctx)
	if err != nil || state.Messages == 0 {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = in.awaitDone(patient, state.Last) // only the end of ctx is a failure
	return ctx.Err()
}

// awaitDone returns once every message up to last has been dealt with.
func (in *Inbox) awaitDone(ctx context.Context, last uint64) error {
	if err := in.posted.Await(ctx, last); err != nil {
		return err
	}
	return await(ctx, func() <-chan struct{} {
		in.mu.Lock()
		defer in.mu.Unlock()
		for machine, b := range in.backlogs {
			if b.first <= last {
				return in.next(change{backlog: machine})
			}
		}
		var newest uint64
		for seq := range in.open {
			if seq <= last {
				newest = max(newest, seq)
			}
		}
		if newest == 0 {
			return nil
		}
		return in.next(change{finished: newest})
	})
}
