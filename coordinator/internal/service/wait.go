package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// MaxWaiters is how many requests may wait for runs at once.
const MaxWaiters = 200_000

const (
	longestWait = time.Minute
	// A tree is first looked at after firstLook, since most runs are over by then. While it stands still
	// it is looked at every stillLook, since workers come and go, and timers draw near.
	firstLook = 20 * time.Millisecond
	stillLook = time.Second
	// treeLook makes up for a question that a new leader has seen before it knew the asker's ancestors.
	treeLook = 5 * time.Second
	// changePause lets a change run its course, so that whoever follows a busy tree looks at it less often.
	changePause = 2 * time.Millisecond
)

// Wait returns a run once it has ended or is as the request asks, or else as it stands when the time is up.
func (s *Service) Wait(ctx context.Context, who Principal, request *protocol.RunRequest) (*schemas.Run, error) {
	l, err := s.Leader()
	if err != nil {
		return nil, err
	}
	return s.wait(ctx, l, who, request, func() (schemas.Summary, error) { return s.send(ctx, who, request.Run, reducer.Tick{}, 0) })
}

// wait listens for a run's end, and then has it take a step, so that the end cannot slip by.
func (s *Service) wait(ctx context.Context, l *Leader, who Principal, request *protocol.RunRequest, step func() (schemas.Summary, error)) (*schemas.Run, error) {
	if !slices.Contains([]protocol.Until{"", protocol.UntilParked, protocol.UntilAsked, protocol.UntilSubmitter, protocol.UntilChange}, request.Until) {
		return nil, invalid(fmt.Errorf("until is %q: it must be parked, asked, submitter or change", codec.Cut(string(request.Until), 40)))
	}
	end, stop := l.Runs.End(request.Run)
	defer stop()
	summary, err := step()
	if err != nil {
		return nil, err
	}
	if !summary.Status.Ended() {
		defer s.waiters.Add(-1)
		if s.waiters.Add(1) > MaxWaiters {
			return nil, ErrBusy
		}
	}
	w := waiter{ctx: ctx, leader: l, run: summary, end: end}
	w.deadline = time.Now().Add(time.Duration(min(int64(request.WaitMS), longestWait.Milliseconds())) * time.Millisecond)
	var asked <-chan struct{}
	if request.Until == protocol.UntilAsked || request.Until == protocol.UntilSubmitter {
		asked, stop = l.Table.Asked(request.Run)
		defer stop()
	}
	switch {
	case request.Until == "":
		w.sleep(longestWait, nil)
	case asked != nil && l.Table.AsksNobody(request.Run):
		w.sleep(longestWait, asked)
	case asked != nil && summary.Status == schemas.StatusWaiting:
	case request.Until != protocol.UntilChange:
		w.sleep(firstLook, nil)
	case request.Seen != 0:
		w.awaitMove(request.Seen)
		w.sleep(changePause, nil)
	}
	for w.record == nil && w.err == nil {
		began, seen := time.Now(), max(l.Table.Watched(), 1)
		run, err := s.Show(ctx, who, request)
		if err != nil {
			return nil, err
		}
		reached := shown.Reached(run, request.Until)
		if reached && asked != nil && lags(run) {
			reached = false
			if time.Until(w.deadline) > stillLook {
				w.deadline = began.Add(stillLook)
			}
		}
		if run.Status.Ended() || reached || !began.Before(w.deadline) {
			if request.Until == protocol.UntilChange {
				run.Seen = seen
			}
			return run, nil
		}
		w.sleep(3*time.Since(began), nil) // a busy tree always has news: leave most of the time to its runs
		if asked != nil && !run.Partial && !slices.ContainsFunc(run.Waiting, isQuestion) {
			w.sleep(treeLook, asked)
		} else {
			w.awaitMove(seen)
		}
	}
	if w.err != nil {
		return nil, w.err
	}
	return s.view(ctx, who, w.record, request)
}

// lags reports a run that is running with no agent at work, as is a parent until it hears that its child waits.
func lags(run *schemas.Run) bool {
	return run.Status == schemas.StatusRunning && !slices.ContainsFunc(run.Waiting, func(w schemas.Waiting) bool { return w.From == schemas.FromAgent })
}

func isQuestion(w schemas.Waiting) bool { return spec.Person(w.From) }

// waiter sleeps until a run has ended, which gives it the record, or until it cannot go on.
type waiter struct {
	ctx      context.Context
	leader   *Leader
	run      schemas.Summary
	end      <-chan *stored.Record
	deadline time.Time

	record *stored.Record
	err    error
}

func (w *waiter) awaitMove(seen uint64) {
	ancestors := w.leader.Table.Ancestors(w.run.ID)
	root := w.run.ID
	if len(ancestors) > 0 {
		root = ancestors[len(ancestors)-1]
	}
	moved, stop := w.leader.Table.Moved(root, seen)
	defer stop()
	w.sleep(stillLook, moved)
}

func (w *waiter) sleep(d time.Duration, moved <-chan struct{}) {
	if w.record != nil || w.err != nil {
		return
	}
	timer := time.NewTimer(min(d, time.Until(w.deadline)))
	defer timer.Stop()
	select {
	case record := <-w.end:
		if record.Started == w.run.Started { // and it is not an earlier life's
			w.record = record
		}
	case <-timer.C:
	case <-moved:
	case <-w.leader.Term.Done():
		w.err = errNoLeader
	case <-w.ctx.Done():
		w.err = w.ctx.Err()
	}
}
