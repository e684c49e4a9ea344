package llm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm/internal/transcript"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const (
	maxTries = 4
	// A provider that asks for a longer wait is not waited for: the call would hold its slot unseen.
	maxWait = 10 * time.Minute
)

// exchange gets the model's next message, with as many tries as that takes and is worth.
func (s *session) exchange(ctx context.Context) error {
	request := &model.Request{System: s.system, Messages: s.t.Messages, Tools: s.t.Tools, NoTools: s.toolsClosed() && len(s.t.Tools) > 0}
	// With tools on offer, some servers let a schema suppress every call.
	if s.goal.form != nil && (request.NoTools || len(request.Tools) == 0) {
		request.Schema = s.goal.form.text
	}
	for try := 1; ; try++ {
		if err := s.mayRequest(ctx); err != nil {
			return err
		}
		s.withdraw = host.VoiceOf(ctx).Mark()
		reply, failure := s.complete(ctx, request)
		if failure != nil {
			s.withdraw()
		}
		if err := s.charge(reply, failure == nil); err != nil {
			return err
		}
		if failure == nil {
			return s.take(reply)
		}
		if err := s.pause(ctx, failure, try); err != nil {
			return err
		}
	}
}

// pause waits for the next try, or returns the error that the attempt ends with.
func (s *session) pause(ctx context.Context, failure error, try int) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err := fmt.Errorf("the model of %s: %s", s.name, s.secrets.Mask(failure.Error()))
	known, ok := errors.AsType[*model.Error](failure)
	switch {
	case ok && known.Final:
		return stageworker.Final(err)
	case !ok || !known.Transient:
		return err
	case try == maxTries:
		return fmt.Errorf("%w (tried %d times)", err, try)
	case known.RetryAfter > maxWait:
		return fmt.Errorf("%w (the provider asks for a wait of %v)", err, known.RetryAfter.Round(time.Second))
	}
	backoff := s.backoff << (try - 1)
	s.asked = false
	if task.Sleep(ctx, max(backoff, known.RetryAfter)+rand.N(backoff/2+1)) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (s *session) take(reply *model.Reply) error {
	if reply == nil {
		return errors.New("the model returned neither a reply nor an error")
	}
	message := reply.Message
	message.Role = model.Assistant
	s.t.Add(transcript.Event{Message: &message, Paused: reply.Paused})
	s.streamWhole()
	s.unsaved++
	if s.unsaved >= s.call.CheckpointEvery {
		return s.save()
	}
	return nil
}

// streamLive passes text on as it comes, unless there are output guardrails: a match may be of any
// length, and a check reads the whole.
func (s *session) streamLive(text string) {
	if len(s.output) == 0 {
		s.call.Stream(text)
	}
}

// streamSaved shows an answer that an earlier holder or attempt had got, and whose words have been withdrawn with it.
func (s *session) streamSaved(ctx context.Context, text string) {
	s.withdraw = host.VoiceOf(ctx).Mark()
	s.streamLive(text)
	s.streamWhole()
}

// streamWhole follows a reply. An answer that has a form is streamed once it has been judged.
func (s *session) streamWhole() {
	text, whole := s.t.Said()
	if !whole || text == "" {
		return
	}
	if len(s.output) > 0 {
		var err error
		if text, err = s.output.Text("", text); err != nil || s.goal.form != nil {
			return
		}
		s.call.Stream(text)
	}
	if s.t.Open() != nil {
		s.call.Stream("\n")
	}
}
