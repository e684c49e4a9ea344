package llm

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/schema"
)

const maxRepairs = 3

// form is the JSON that an answer must be.
type form struct {
	name     string // for messages
	text     json.RawMessage
	validate func(any) error
	// interim means that it is not the call's answer, so that the guardrails' checks do not apply.
	interim bool
}

func newForm(text json.RawMessage) (*form, error) {
	compiled, err := schema.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("output_schema: %w", err)
	}
	return &form{name: "output_schema", text: text, validate: compiled.Validate}, nil
}

// request tells the model of the form, if there is one.
func (f *form) request() string {
	if f == nil {
		return ""
	}
	return "Give your answer as JSON and nothing else. It must meet this JSON Schema:\n" + string(f.text)
}

// objectOf is the schema of an object that has exactly these properties.
func objectOf(properties map[string]any) json.RawMessage {
	return json.RawMessage(schemas.JSON(map[string]any{
		"type": "object", "properties": properties, "required": slices.Sorted(maps.Keys(properties)), "additionalProperties": false,
	}))
}

// answer is a model's last word. If it has a form, the guardrails have been applied.
type answer struct {
	text string
	data any
}

// judge takes an answer, or asks for it to be repaired and returns none.
func (s *session) judge(text string) (*answer, error) {
	f := s.goal.form
	if invisible(text) && (s.call.Turn == 0 || len(s.t.Staged) == 0) { // in a turn, the fields are the answer
		return nil, s.askAgain()
	}
	if f == nil {
		return &answer{text: text}, nil
	}
	text = unwrap(text)
	data, fault := codec.ParseJSON([]byte(text))
	if fault != nil {
		fault = fmt.Errorf("it is not JSON: %w", fault)
	} else if len(s.output) > 0 {
		checked := schemas.JSON
		if f.interim {
			checked = nil
		}
		var err error
		if data, err = s.output.Apply("the answer", data, checked); err != nil {
			return nil, s.reject(err)
		}
		text = schemas.JSON(data)
	}
	if fault == nil {
		fault = f.validate(data)
	}
	switch {
	case fault == nil:
		if len(s.output) > 0 && !f.interim {
			s.call.Stream(text)
		}
		return &answer{text, data}, nil
	case s.t.Repairs == maxRepairs:
		return nil, s.reject(&schemas.Error{
			Kind:    schemas.KindInvalidOutput,
			Message: fmt.Sprintf("the answer does not meet %s after %d repairs: %v", f.name, maxRepairs, fault),
		})
	}
	s.t.Add(transcript.Event{Note: fmt.Sprintf("That cannot be used: %v\n\n%s", fault, f.request()), Repair: true})
	return nil, nil
}

// invisible is true of white space, and of the marks with no width that a model writes in place of nothing.
func invisible(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.In(r, unicode.White_Space, unicode.Cf, unicode.Cc) })
}

// askAgain follows a blank answer. It is no repair: the model may have stopped half way, and still need its tools.
func (s *session) askAgain() error {
	if s.t.Blanks == maxRepairs {
		return s.reject(&schemas.Error{
			Kind:    schemas.KindInvalidOutput,
			Message: fmt.Sprintf("the model of %s gave a blank answer %d times in a row", s.name, maxRepairs+1),
		})
	}
	s.t.Add(transcript.Event{Note: "Your reply was empty. Finish what is left to do, and then give your answer.", Blank: true})
	return nil
}

// reject keeps the reason for the next attempt.
func (s *session) reject(err error) error {
	s.t.Add(transcript.Event{Rejected: err.Error()})
	return err
}

// conclude makes an answer the call's.
func (s *session) conclude(ctx context.Context, a *answer) (_ *answer, err error) {
	if s.goal.form == nil {
		if a.text, err = s.output.Text("the answer", strings.ToValidUTF8(a.text, "\ufffd")); err != nil {
			return nil, s.reject(err)
		}
	}
	if err := s.end(); err != nil {
		return nil, err
	}
	return a, s.remember(ctx, a.text)
}
