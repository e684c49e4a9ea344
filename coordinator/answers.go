package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/schemas"
)

// passedTo stands in for the refusal of an answer that is for a descendant.
type passedTo string

func (p passedTo) Error() string { return "the answer is for run " + string(p) }

// deliver is post for a letter from outside. It takes an answer on to the descendant that asks for it.
func (l *leader) deliver(run string, item letter) {
	answer, isAnswer := item.message.(reducer.Answer)
	if done := item.done; isAnswer {
		item.done = func(a *actor, refusal error) {
			descendant, passed := errors.AsType[passedTo](refusal)
			if !passed {
				done(a, refusal)
				return
			}
			l.deliver(string(descendant), letter{message: answer.Onward(), done: func(_ *actor, refusal error) {
				l.post(run, letter{message: reducer.Passed{Answer: answer, Taken: refusal == nil}, done: func(a *actor, _ error) { done(a, refusal) }})
			}})
		}
	}
	l.post(run, item)
}

// deliverSettled is deliver for a run whose start may still be in the inbox.
func (l *leader) deliverSettled(run string, item letter) {
	first := item
	first.done = func(a *actor, refusal error) {
		if !errors.Is(refusal, reducer.ErrNoRun) {
			item.done(a, refusal)
			return
		}
		l.tasks.Go(func() {
			if l.persist(l.ctx, "reading the inbox", func() error { return l.postStart(l.ctx, run) }) == nil {
				l.deliver(run, item)
			}
		})
	}
	l.deliver(run, first)
}

// postStart returns once a run has been posted its start, if the inbox has one.
func (l *leader) postStart(ctx context.Context, run string) error {
	info, err := l.inboxInfo(ctx)
	if err == nil {
		err = l.inbox.posted.await(ctx, info.State.LastSeq)
	}
	if err == nil {
		l.hasten(run)
	}
	return err
}

// settle returns once a run's start has been applied, if the inbox has one.
func (c *Coordinator) settle(ctx context.Context, run string) error {
	if l := c.serving.Load(); l != nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(l.ctx, cancel)()
		err := l.postStart(ctx, run)
		if err == nil {
			_, err = l.await(ctx, run, letter{message: reducer.Tick{}})
		}
		return err
	}
	info, err := c.inboxInfo(ctx)
	if err == nil && info.State.Msgs > 0 {
		err = fmt.Errorf("run %s may be among the starts that wait for a leader", run)
	}
	return err
}

func (a *actor) answer(revision *reducer.Revision, now schemas.Time, answer reducer.Answer) (err error) {
	descendant, search := revision.Addressee(answer)
	if search {
		if descendant, err = a.findAsker(revision.Record, answer); err != nil {
			return revision.Apply(now, reducer.Refuse{Answer: answer, Cause: err})
		}
	}
	if descendant == "" {
		return revision.Apply(now, answer)
	}
	return cmp.Or[error](revision.Apply(now, reducer.Pass{Answer: answer, Run: descendant}), passedTo(descendant))
}

// findAsker returns the one descendant that waits for any of an answer's fields, or "" if none does.
func (a *actor) findAsker(record *schemas.Record, answer reducer.Answer) (string, error) {
	var tree schemas.Run
	if a.meter.stop(); a.env.fault == nil {
		a.env.fault = a.addWaits(a.ctx, &tree, a.env, record)
	}
	var runs []string
	for _, w := range tree.Waiting {
		if _, given := answer.Fields[w.Field]; given && w.From != schemas.FromAgent {
			runs = append(runs, w.Run)
		}
	}
	slices.Sort(runs)
	runs = slices.Compact(runs)
	fields := strings.Join(slices.Sorted(maps.Keys(answer.Fields)), " or ")
	switch {
	case len(runs) == 0:
		return "", nil
	case len(runs) > 1:
		return "", fmt.Errorf("%d runs under %s wait for %s; answer one of them by its id: %s",
			len(runs), record.ID, fields, schemas.Cut(strings.Join(runs, ", "), 1000))
	case tree.Partial:
		return "", fmt.Errorf("run %s has too many descendants to tell whether only %s waits for %s; answer by its id", record.ID, runs[0], fields)
	}
	return runs[0], nil
}
