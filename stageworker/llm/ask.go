package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const (
	maxTries = 4
	// A provider that asks for a longer wait is not waited for: the call would hold its slot unseen.
	maxWait = 10 * time.Minute
	// defaultRest is how long a model that is down is skipped, and the longest wait for one that has a fallback.
	defaultRest = 30 * time.Second
)

// question is something to get a reply to, from whichever model can give one.
type question struct {
	// request is called before each model's first try, and again with each failure that says that the last
	// request was too large. Then it must return a smaller one, or an error. If that is or wraps a
	// [model.Error], it counts as the model's failure.
	request func(ctx context.Context, m *candidate, overflow *model.Error) (*model.Request, error)
	// aside means that the reply is not for the call's readers, and is not streamed.
	aside bool
}

// gaveUp is why one model gave no reply.
type gaveUp struct {
	model.Error
	of *candidate
}

// down reports whether the fault lies with the provider, and not with the request or the entry.
func (g *gaveUp) down() bool { return g.Transient || g.Quota }

// ask tries the entry's models in order, but those that are known to be down last. Every try is held to the
// budgets and charged to them. The reply's message is not yet in the transcript.
func (s *session) ask(ctx context.Context, q question) (*model.Reply, error) {
	var failures []*gaveUp
	line := slices.Clone(s.models)
	for i := 0; i < len(line); i++ {
		m, tries, patience := line[i], maxTries, maxWait
		if i < len(s.models) && i < len(line)-1 {
			tries, patience = m.outage.tries(s.rest), s.rest
		}
		if tries == 0 {
			line = append(line, m)
			continue
		}
		reply, failure, err := s.askOne(ctx, q, m, tries, patience)
		if failure == nil {
			return reply, err
		}
		failures = append(failures, failure)
		if failure.down() {
			m.outage.begin(min(max(s.rest, failure.RetryAfter), maxWait))
		} else if m == s.models[0] || failure.Refusal { // a fallback that is unfit does not stop the next
			break
		}
	}
	return nil, s.noReply(failures)
}

// askOne returns a reply, or why the model gave none, or an error that ends the attempt.
func (s *session) askOne(ctx context.Context, q question, m *candidate, tries int, patience time.Duration) (*model.Reply, *gaveUp, error) {
	request, err := q.request(ctx, m, nil)
	for try := 1; err == nil; {
		var reply *model.Reply
		var failure *model.Error
		reply, failure, err = s.try(ctx, m, request, q.aside)
		switch {
		case failure == nil:
			return reply, nil, err
		case failure.Overflow:
			request, err = q.request(ctx, m, failure)
		case failure.Final || !failure.Transient:
			err = failure
		case failure.RetryAfter > patience:
			err = fmt.Errorf("%w (the provider asks for a wait of %v)", failure, failure.RetryAfter.Round(time.Second))
		case try == tries && try > 1:
			err = fmt.Errorf("%w (tried %d times)", failure, try)
		case try == tries:
			err = failure
		default:
			err = s.pause(ctx, failure, try)
			try++
		}
	}
	known, ok := errors.AsType[*model.Error](err)
	if !ok {
		return nil, nil, err
	}
	failure := &gaveUp{*known, m}
	failure.Message = err.Error()
	return nil, failure, nil
}

// try makes one request. It returns a reply, or the model's failure, or an error that ends the attempt.
func (s *session) try(ctx context.Context, m *candidate, request *model.Request, aside bool) (*model.Reply, *model.Error, error) {
	if err := s.mayRequest(ctx); err != nil {
		return nil, nil, err
	}
	request, err := s.addressed(ctx, request, m)
	if unfit, is := errors.AsType[*model.Error](err); is {
		return nil, unfit, nil
	} else if err != nil {
		return nil, nil, err
	}
	say, withdraw := func(string) {}, host.VoiceOf(ctx).Mark()
	if !aside {
		say, s.withdraw = s.streamLive, withdraw
	}
	record := &transcript.Request{Began: schemas.TimeOf(time.Now()), Model: m.spec.Model, Fallback: m != s.models[0], Messages: len(request.Messages)}
	if aside {
		record.Summary = request.Messages[0].Text
	}
	reply, failure := s.complete(ctx, m, request, say)
	if failure == nil && reply == nil {
		failure = errors.New("it returned neither a reply nor an error")
	}
	if failure != nil {
		withdraw()
		record.Error = cmp.Or(s.secrets.Mask(failure.Error()), "it failed")
	}
	if err := s.charge(m, record, reply); err != nil {
		return nil, nil, err
	}
	if failure == nil {
		m.outage.end()
		m.learn(request, reply.Usage.Input)
		reply.Message.Role, reply.Message.By = model.Assistant, m.by
		if record.Fallback && !slices.Contains(s.spares, m.spec.Model) {
			s.spares = append(s.spares, m.spec.Model)
		}
		return reply, nil, nil
	}
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	var masked model.Error
	if known, ok := errors.AsType[*model.Error](failure); ok {
		masked = *known
	}
	masked.Message = record.Error
	return nil, &masked, nil
}

// addressed is a request as one model is sent it: with its files, and without other models' reasoning, which it would refuse.
func (s *session) addressed(ctx context.Context, request *model.Request, m *candidate) (*model.Request, error) {
	own := *request
	own.Messages = slices.Clone(request.Messages)
	for i := range own.Messages {
		if message := &own.Messages[i]; message.Role == model.Assistant && message.By != m.by {
			message.Raw, message.Foreign = nil, true
		}
	}
	return &own, s.loadFiles(ctx, own.Messages, m)
}

func (s *session) pause(ctx context.Context, failure *model.Error, try int) error {
	backoff := s.backoff << (try - 1)
	s.asked = false
	if err := s.saveIfEach(); err != nil {
		return err
	}
	if task.Sleep(ctx, max(backoff, failure.RetryAfter)+rand.N(backoff/2+1)) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// unanswered is the error of a question that no model has replied to.
type unanswered struct {
	error
	down bool // one of them is, so it may reply later
}

func (u unanswered) Unwrap() error { return u.error }

// noReply is final if no model would do better in a new attempt, or if one has refused.
func (s *session) noReply(failures []*gaveUp) error {
	var causes []string
	final := true
	for _, f := range failures {
		who := "the model"
		if f.of != s.models[0] {
			who = "the fallback " + f.of.spec.Model
		}
		causes = append(causes, fmt.Sprintf("%s of %s: %s", who, s.name, f.Message))
		final = final && f.Final || f.Refusal
	}
	err := errors.New(strings.Join(causes, "; "))
	if final {
		err = stageworker.Final(err)
	}
	return unanswered{err, slices.ContainsFunc(failures, (*gaveUp).down)}
}
