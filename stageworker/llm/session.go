package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolbox"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolset"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// session is one holder's work on one call.
type session struct {
	*Agent
	call *stageworker.Call
	t    *transcript.Transcript
	goal goal

	brief   brief
	files   contents // of the last request
	system  string
	binding string
	box     *toolbox.Box
	listed  map[string]*toolset.Tool // the entry's tools
	own     map[string]ownTool

	journal [][]byte // what is saved under the call's key; kept only for a preset
	unsaved int      // exchanges
	asked   bool     // whether the run's budget allows a request
	used    []string // the tools that the result is to list
	spares  []string // the fallbacks that have answered

	withdraw func() // takes back the words of the last reply; nil until this holder has had one
}

// goal is what one call is to get out of the model.
type goal struct {
	// instructions follow the system prompt, and tools join the entry's. Neither changes within a conversation.
	instructions string
	tools        []ownTool
	form         *form // of the answer, or nil for any text
	noTools      bool
	// reached, if set, says that the tools' work is enough, and no answer is needed.
	reached func() bool
}

func newSession(a *Agent, call *stageworker.Call) *session {
	return &session{Agent: a, call: call, t: transcript.New()}
}

// open replays the journal, or starts the conversation. Prompt is said once for the call, after the brief.
func (s *session) open(ctx context.Context, prompt string) (err error) {
	if s.brief, err = s.readBrief(); err != nil {
		return err
	}
	if err := s.equip(ctx); err != nil {
		return err
	}
	journal, err := s.call.Checkpoints()
	if err != nil {
		return fmt.Errorf("reading the saved transcript: %w", err)
	}
	if err := s.t.Replay(journal); err != nil {
		return err
	}
	if s.isPreset() {
		s.journal = journal
	}
	attempt := &transcript.Attempt{
		Token: s.call.Token, Number: s.call.Attempt, Turn: s.call.Turn, Resumed: s.call.Resumed, Exchanges: s.call.Exchanges,
		Brief: s.brief.digest(),
	}
	switch {
	case s.t.Binding == "":
		return s.begin(ctx, attempt, paragraphs(s.brief.text, s.brief.refusal, prompt))
	case len(journal) == 0: // the next step of a preset
		attempt.Unstage, attempt.Recorded = true, true
		s.t.Add(transcript.Event{Attempt: attempt, Note: prompt, Task: true})
	case s.t.Token != s.call.Token:
		s.again(attempt)
	}
	return s.recallOlder(ctx)
}

func (s *session) equip(ctx context.Context) error {
	tools, err := s.listTools(ctx)
	if err != nil {
		return err
	}
	s.own = map[string]ownTool{}
	for _, t := range s.goal.tools {
		tools, s.own[t.Name] = append(tools, t.Tool), t
	}
	if s.box, err = toolbox.New(tools); err != nil {
		return stageworker.Final(err)
	}
	s.system = paragraphs(s.entry.SystemPrompt, s.goal.instructions)
	s.binding = digest(s.system, s.spec.Provider, s.spec.Model, s.spec.BaseURL, s.entry.Tools, s.entry.SubAgents)
	return nil
}

func (s *session) beginning() *transcript.Begin {
	return &transcript.Begin{Binding: s.binding, Tools: s.box.Offered, Prompt: transcript.Hash(s.entry.SystemPrompt), Instructions: s.goal.instructions}
}

func (s *session) begin(ctx context.Context, attempt *transcript.Attempt, opening string) error {
	past, older, err := s.past(ctx)
	if err != nil {
		return err
	}
	s.t.Add(transcript.Event{Begin: s.beginning(), Attempt: attempt, Past: past, Note: orEmpty(opening), Files: s.brief.files})
	s.t.Fill(older)
	return s.saveIfEach() // so that a first request that hangs, or is cancelled, can be read
}

// again opens a new attempt or turn. The conversation goes on, so no finished tool runs twice. If the
// last one came to an end, that end was not good enough, and the model is told so.
func (s *session) again(attempt *transcript.Attempt) {
	_, answered := s.t.Answer()
	attempt.Recorded = s.t.Ended
	var note string
	switch {
	case attempt.Turn > s.t.Turn:
		attempt.Unstage, attempt.Recorded, note = true, true, s.brief.refusal
	case answered || s.t.Open() == nil && s.reached():
		attempt.Unstage = true
		note = fmt.Sprintf("That was not accepted: %s. Try again. Your tool calls stand, so do not repeat them.",
			cmp.Or(s.t.Rejected, "the caller could not use it in that form"))
		if len(s.t.Staged) > 0 {
			note += " Only what you had staged is gone: stage it anew."
		}
	}
	changed := attempt.Brief != s.t.Brief
	var files []model.File
	if changed {
		files = s.unsentFiles()
		note = paragraphs(note, "This is how things stand now.", s.brief.text)
	}
	s.t.Add(transcript.Event{Attempt: attempt, Note: note, Files: files, Task: changed})
}

// rebind starts a new conversation that retells the old one, when the entry has changed under a call.
// Providers tie signed reasoning to the prompt and tools that it was made with, and refuse it with others.
func (s *session) rebind() error {
	pieces := transcript.Retell(slices.Concat(s.t.Rounds()...))
	told, err := s.input.Filter("the conversation so far", paragraphs(append([]string{s.t.Work}, pieces...)...))
	if err == nil {
		begin := s.beginning()
		begin.Again, begin.Retold = true, told
		s.t.Add(transcript.Event{Begin: begin})
	}
	return err
}

// errExchanges ends a turn that may make no more requests.
var errExchanges = errors.New("no exchanges are left")

// converse is the loop. It returns no answer if the goal is reached without one, or if calls are left
// open for sub-agents.
func (s *session) converse(ctx context.Context) (*answer, error) {
	for {
		if err := s.overspent(); err != nil {
			return nil, err
		}
		if err := s.settle(ctx); err != nil || s.t.Open() != nil || s.reached() {
			return nil, err
		}
		if text, answered := s.t.Answer(); answered {
			if s.withdraw == nil {
				s.streamSaved(ctx, text)
			}
			if a, err := s.judge(text); a != nil || err != nil {
				return a, err
			}
			s.withdraw()
		}
		if s.t.Binding != s.binding {
			if err := s.rebind(); err != nil {
				return nil, err
			}
		}
		if err := s.exchange(ctx); err != nil {
			return nil, err
		}
	}
}

func (s *session) reached() bool { return s.goal.reached != nil && s.goal.reached() }

// toolsClosed reports whether the model is to answer now, with no more calls.
func (s *session) toolsClosed() bool { return s.goal.noTools || s.t.Repairs > 0 }

// end is the last save of an attempt whose result is about to give the history its tool uses. Those of an attempt that
// does not get so far, such as one that times out, go with the next.
func (s *session) end() error {
	if s.t.Token != s.call.Token { // it failed before the conversation was opened
		return nil
	}
	if !s.t.Ended {
		s.t.Add(transcript.Event{Ended: true})
	}
	err := s.save()
	if err == nil {
		s.used = s.t.Called()
	}
	return err
}

func (s *session) save() error {
	s.unsaved = 0
	return s.t.Save(func(data []byte) error {
		if err := s.call.Checkpoint(data); err != nil {
			return fmt.Errorf("saving the transcript: %w", err)
		}
		if s.isPreset() {
			s.journal = append(s.journal, data)
		}
		return nil
	})
}

// saveIfEach saves what is no exchange, unless the machine's policy asks for fewer checkpoints.
func (s *session) saveIfEach() error {
	if s.call.CheckpointEvery > 1 {
		return nil
	}
	return s.save()
}

// fail saves why the attempt has failed, and what it has spent, for the next one to know.
func (s *session) fail(ctx context.Context, cause error) {
	timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded)
	if s.t.Token != s.call.Token || ctx.Err() != nil && !timedOut {
		return
	}
	// An error of saving would say less than the cause.
	if timedOut {
		s.t.Add(transcript.Event{Failed: "it timed out"})
		_ = s.save()
	} else {
		s.t.Add(transcript.Event{Failed: s.secrets.Mask(cause.Error())})
		_ = s.end()
	}
}

// ownTool is a tool that the session carries out itself, at once and in call order.
type ownTool struct {
	tool.Tool
	// use returns no outcome for a call that it leaves open. An error of the kind guardrail fails the
	// attempt; any other goes to the model.
	use func(arguments map[string]any) (*transcript.Outcome, error)
}

func newOwnTool(name, description string, properties map[string]any, use func(map[string]any) (*transcript.Outcome, error)) ownTool {
	return ownTool{tool.Tool{Name: name, Description: description, Parameters: objectOf(properties), ReadOnly: true}, use}
}
