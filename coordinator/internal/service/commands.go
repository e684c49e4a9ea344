package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// send delivers a caller's message of some size, and returns once it is committed and its effects are out.
func (s *Service) send(ctx context.Context, who Principal, run string, m reducer.Message, size int) (schemas.Summary, error) {
	verdict, err := s.judge(ctx, who, run, m, size)
	return verdict.Run.Summary(), err
}

// judge is send with the whole verdict.
func (s *Service) judge(ctx context.Context, who Principal, run string, m reducer.Message, size int) (engine.Verdict, error) {
	l, err := s.Leader()
	if err = cmp.Or(checkRun(run), err); err != nil {
		return engine.Verdict{}, err
	}
	if err := s.awaitEarlier(ctx, l, m); err != nil {
		return engine.Verdict{}, err
	}
	in := engine.Input{Message: m, Submitter: who.Submitter}
	verdict, err := l.deliver(ctx, run, in, size)
	if err == nil && verdict.Outcome == reducer.NoRun {
		if err = l.Inbox.AwaitStart(ctx, run); err == nil {
			verdict, err = l.deliver(ctx, run, in, size)
		}
	}
	return verdict, cmp.Or(err, verdict.Err(run))
}

func (l *Leader) deliver(ctx context.Context, run string, in engine.Input, size int) (engine.Verdict, error) {
	start, _ := in.Message.(reducer.Start)
	ticket, ok := l.Admission.Admit(start.Machine, size)
	if !ok {
		return engine.Verdict{}, ErrBusy
	}
	type outcome struct {
		engine.Verdict
		err error
	}
	outcomes := make(chan outcome, 1)
	tell := func(o outcome) {
		select {
		case outcomes <- o:
		default:
		}
	}
	send := func(to string, in engine.Input, done func(engine.Verdict)) {
		mail := runs.Mail{Input: in, Done: done, Stalled: func(cause error, dropped bool) {
			if dropped {
				ticket.Release()
			}
			tell(outcome{err: cause})
		}}
		if _, isAnswer := in.Message.(reducer.Answer); !isAnswer || to == run {
			l.Runs.Post(to, mail)
			return
		}
		// The descendant's own answers go first. It fails only if the term must end.
		l.Term.Go(func() { _ = l.Inbox.AfterAnswers([]string{to}, func(string) { l.Runs.Post(to, mail) }) })
	}
	engine.Deliver(send, run, in, func(verdict engine.Verdict) {
		ticket.Release()
		tell(outcome{Verdict: verdict})
	})
	select {
	case o := <-outcomes:
		return o.Verdict, o.err
	case <-l.Term.Done():
		return engine.Verdict{}, errNoLeader
	case <-ctx.Done():
		return engine.Verdict{}, ctx.Err()
	}
}

// sizeOf is about how much memory some fields hold.
func sizeOf(fields map[string]reducer.Offer) (size int) {
	for _, offer := range fields {
		size += int(refs.Size(schemas.Value{Inline: offer.Value.Inline}))
	}
	return size
}

// Start starts a run, or finds it if the request is a repeat. Unless it is to wait or be whole, the run has only its summary.
func (s *Service) Start(ctx context.Context, who Principal, request *protocol.StartRequest) (started protocol.Started, _ error) {
	start, err := reducer.StartOf(request)
	l, errLeader := s.Leader()
	if err = cmp.Or(invalid(err), who.CheckStart(request.Machine), errLeader); err != nil {
		return started, err
	}
	start = start.By(who.Submitter)
	wait := protocol.RunRequest{Run: request.ID, WaitMS: request.WaitMS, Until: request.Until, Input: request.Whole}
	size := len(request.Input) + sizeOf(start.Fields)
	*request = protocol.StartRequest{} // a long wait must not hold on to the values
	begin := func() (schemas.Summary, error) {
		defer func() { start = reducer.Start{} }()
		verdict, err := s.judge(ctx, who, wait.Run, start, size)
		started.Repeat = wait.Input && verdict.Existed
		return verdict.Run.Summary(), err
	}
	if wait.WaitMS > 0 {
		started.Run, err = s.wait(ctx, l, who, &wait, begin)
		return started, err
	}
	run, err := begin()
	if err == nil && wait.Input {
		started.Run, err = s.Show(ctx, who, &wait)
	} else {
		started.Run = &schemas.Run{ID: run.ID, Machine: run.Machine, Status: run.Status, State: run.State, Started: run.Started}
	}
	return started, err
}

// Answer gives fields to a run, or to the descendant that asks for them, and returns the one that took them.
func (s *Service) Answer(ctx context.Context, who Principal, request *protocol.AnswerRequest) (schemas.Summary, error) {
	fields, err := reducer.Offers(request.Given)
	id := cmp.Or(request.Request, rand.Text()) // by which a descendant knows it
	l, errLeader := s.Leader()
	if err = cmp.Or(invalid(errors.Join(err, naming.Check("request id", id), checkWho(request.Who))), checkRun(request.Run), checkRun(cmp.Or(request.To, request.Run)), errLeader); err != nil {
		return schemas.Summary{}, err
	}
	stamp := s.Clock.Now().Add(-time.Duration(max(request.AgeMS, 0)) * time.Millisecond)
	size := sizeOf(fields)
	ticket, ok := l.Admission.Admit("", size)
	if !ok {
		return schemas.Summary{}, ErrBusy
	}
	err = l.Inbox.AwaitAnswers(ctx, request.Run)
	ticket.Release()
	if err != nil {
		return schemas.Summary{}, err
	}
	answer := reducer.Answer{Fields: fields, Stamp: stamp, Visit: request.Visit, Request: id, User: who.User, Who: request.Who, To: request.To}
	if answer.BySubmitter = who.outsider(); !answer.BySubmitter { // who could otherwise try out guesses at private values
		answer.Basis = request.Basis
	}
	verdict, err := s.judge(ctx, who, request.Run, answer, size)
	taker := verdict.Run.Summary()
	if answer.BySubmitter && verdict.Tree.Root != taker.ID { // which is all that it can ask about
		taker.Root = verdict.Tree.Root
	}
	return taker, err
}

func checkWho(who string) error {
	const mostBytes = 256
	if len(who) > mostBytes || strings.ContainsFunc(who, unicode.IsControl) {
		return fmt.Errorf("who answers is one line of at most %d bytes", mostBytes)
	}
	return nil
}

// Cancel returns once the cancellation is on disk.
func (s *Service) Cancel(ctx context.Context, who Principal, request *protocol.CancelRequest) (schemas.Summary, error) {
	cancel := reducer.Cancel{Asked: true}
	if request.NoUndo && who.Submitter != "" {
		return schemas.Summary{}, protocol.Errorf(schemas.CodeRefused, "a submitter may cancel its run, but not keep it from undoing its steps")
	}
	if request.NoUndo {
		cancel.Fate = stored.FateLeave
	}
	return s.send(ctx, who, request.Run, cancel, 0)
}
