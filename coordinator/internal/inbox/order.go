package inbox

import (
	"context"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/kvcontext"
)

// What the inbox has acknowledged goes before whatever comes later by another way.

// AwaitStart returns once a run has been posted its start, if the inbox has one.
func (in *Inbox) AwaitStart(ctx context.Context, run string) error {
	state, err := in.parts.Clock.Set(ctx)
	if err == nil {
		err = in.posted.Await(ctx, state.Last)
	}
	if err == nil {
		in.postPassed(run)
	}
	return err
}

// AwaitAnswers returns once a run has been posted the answers that the inbox has for it.
func (in *Inbox) AwaitAnswers(ctx context.Context, run string) error {
	state, err := in.parts.Clock.Set(ctx)
	if err != nil {
		return err
	}
	return in.awaitAnswers(ctx, run, state.Last)
}

// AfterAnswers is [Inbox.AwaitAnswers] for many runs, none of which waits for another. It fails only if the term must end.
func (in *Inbox) AfterAnswers(runs []string, then func(run string)) error {
	tasks := in.parts.Tasks
	var state kvcontext.State
	err := tasks.Persist(tasks, "reading the inbox", func() (err error) {
		state, err = in.parts.Clock.Set(tasks)
		return err
	})
	if err != nil {
		return err
	}
	for _, run := range runs {
		if in.lastAnswer(run, state.Last) <= in.posted.Reached() && !in.mayPassOn(run, state.Last) {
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
	err := in.posted.Await(ctx, in.lastAnswer(run, last))
	for err == nil && in.mayPassOn(run, last) {
		err = task.Sleep(ctx, 2*time.Millisecond)
	}
	return err
}

// lastAnswer returns how far the inbox must be taken for a run and its ancestors to have all their answers
// up to last. It spares the run from waiting behind a flood for others.
func (in *Inbox) lastAnswer(run string, last uint64) (seq uint64) {
	if last <= in.posted.Reached() {
		return last
	}
	p := &in.parts
	for _, run := range append(p.Table.Ancestors(run), run) {
		for _, field := range []string{"", "*"} {
			m, err := p.Stream.Get(p.Tasks, kvcontext.Query{LastFor: p.Namespace.Answer(run, field)})
			if err != nil {
				return last
			}
			seq = max(seq, m.Seq)
		}
	}
	return min(last, seq)
}

// mayPassOn reports whether an ancestor has an answer up to last that may yet come down to a run.
func (in *Inbox) mayPassOn(run string, last uint64) bool {
	ancestors := in.parts.Table.Ancestors(run)
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(ancestors, func(run string) bool { return len(in.answers[run]) > 0 && in.answers[run][0] <= last })
}

func (in *Inbox) closeAnswer(run string, seq uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch open := in.answers[run]; {
	case len(open) == 1:
		delete(in.answers, run)
	case open[0] == seq:
		in.answers[run] = open[1:]
	default:
		in.answers[run] = slices.DeleteFunc(open, func(other uint64) bool { return other == seq })
	}
}
