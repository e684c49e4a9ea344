package llm

import (
	"context"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// exchange gets the model's next message.
func (s *session) exchange(ctx context.Context) error {
	reply, err := s.ask(ctx, question{request: s.request})
	if err != nil {
		return err
	}
	return s.take(reply)
}

// request is the conversation, made to fit a model's window.
func (s *session) request(ctx context.Context, m *candidate, overflow *model.Error) (*model.Request, error) {
	if err := s.fit(ctx, m, overflow); err != nil {
		return nil, err
	}
	return s.compose(), nil
}

func (s *session) compose() *model.Request {
	request := &model.Request{System: s.system, Messages: s.t.Sent(), Tools: s.t.Tools, NoTools: s.toolsClosed() && len(s.t.Tools) > 0}
	// With tools on offer, some servers let a schema suppress every call.
	if s.goal.form != nil && (request.NoTools || len(request.Tools) == 0) {
		request.Schema = s.goal.form.text
	}
	return request
}

func (s *session) take(reply *model.Reply) error {
	s.t.Add(transcript.Event{Message: &reply.Message, Paused: reply.Paused})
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
