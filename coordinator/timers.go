package coordinator

import (
	"errors"
	"time"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// keepTime wakes each run at its earliest deadline, which the index has from the head of its record.
// A wake only runs the reducer, so one that is early or stale does no harm.
func (l *leader) keepTime() {
	const longest = time.Second // the clock may be set meanwhile
	timer := time.NewTimer(0)
	for {
		now := l.clock.now()
		runs, next := l.index.TakeDue(now, 4*pace)
		if len(runs) > 0 {
			l.wake(runs, now)
		}
		if timer.Stop(); next != 0 {
			timer.Reset(min(next.Sub(l.clock.now()), longest))
		}
		select {
		case <-timer.C:
		case <-l.index.Sooner():
		case <-l.ctx.Done():
			return
		}
	}
}

// wake ticks runs, each after any answer for it that was stamped by now: such an answer beats the timer.
func (l *leader) wake(runs []string, now schemas.Time) {
	var last uint64
	err := l.persist(l.ctx, "reading the inbox", func() error {
		info, err := l.inboxInfo(l.ctx)
		if err == nil {
			last = info.State.LastSeq
		}
		return err
	})
	if err != nil {
		l.end(err)
		return
	}
	for _, run := range runs {
		tick := letter{message: reducer.Tick{Until: now}}
		if seq := l.lastAnswer(run, last); seq <= l.inbox.posted.reached.Load() {
			l.postPaced(run, tick)
		} else {
			l.tasks.Go(func() {
				if l.inbox.posted.await(l.ctx, seq) == nil {
					l.postPaced(run, tick)
				}
			})
		}
	}
}

// lastAnswer returns how far the inbox must be taken for a run to have all its answers up to last.
// It spares the run from waiting behind a flood for others.
func (l *leader) lastAnswer(run string, last uint64) uint64 {
	if last <= l.inbox.posted.reached.Load() {
		return last
	}
	whole, errWhole := l.store.Read(l.ctx, l.ns.InboxStream(), kvcontext.Query{LastFor: l.ns.Answer(run, "")})
	field, errField := l.store.Read(l.ctx, l.ns.InboxStream(), kvcontext.Query{LastFor: l.ns.Answer(run, "*")})
	if errors.Join(errWhole, errField) != nil {
		return last
	}
	return min(last, max(whole.Seq, field.Seq))
}
