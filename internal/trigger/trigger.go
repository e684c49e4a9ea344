// Package trigger works out what one message means to a trigger: nothing, a start, or an answer. It does no I/O, so
// a coordinator and `stagebell test` share it.
package trigger

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Message is what a trigger's expressions read.
type Message struct {
	Body any // a plain value
	// Headers has its names in lower case.
	Headers map[string]string
	// Time is when it came. It stands for now, so that a message means the same whenever it is looked at.
	Time schemas.Time
}

// ReadBody returns a body as a plain value if it is JSON, and else as text.
func ReadBody(body []byte) (any, error) {
	if !utf8.Valid(body) {
		return nil, errors.New("the body is neither JSON nor UTF-8 text")
	}
	data := codec.Unmarked(body)
	value, err := codec.ParseForeignJSON(data)
	switch {
	case err == nil:
		return value, nil
	case opensTooMany(data):
		return nil, fmt.Errorf("the body is JSON that is nested more than %d deep", codec.MaxDepth)
	case json.Valid(data):
		return nil, fmt.Errorf("the body is JSON that cannot be taken: %w", err)
	}
	return string(body), nil
}

// opensTooMany is true of JSON that is too deep even to be called valid.
func opensTooMany(data []byte) bool {
	var syntax *json.SyntaxError
	return errors.As(json.Unmarshal(data, new(json.RawMessage)), &syntax) && strings.Contains(syntax.Error(), "max depth")
}

// Effect is what a message asks for.
type Effect struct {
	// Target names the run. That of a start is empty if the trigger gives no id.
	Target
	Input, Thread string
	Fields        map[string]reducer.Offer
}

// Decide returns nil for a message that the trigger passes over. After an error, the effect is as far as it got.
func Decide(m *compiled.Machine, t *compiled.Trigger, message Message) (*Effect, error) {
	e, err := decide(m, t, message)
	if text, _ := message.Body.(string); err != nil && strings.IndexAny(strings.TrimSpace(text), "{[") == 0 {
		if _, cause := codec.ParseJSON([]byte(text)); cause != nil {
			err = fmt.Errorf("%w (the body is taken as text, since it is no JSON: %w)", err, cause)
		}
	}
	return e, err
}

func decide(m *compiled.Machine, t *compiled.Trigger, message Message) (*Effect, error) {
	s, e := scope{message}, new(Effect)
	if t.When != nil {
		if holds, err := t.When.Bool(s); err != nil {
			return e, fmt.Errorf("when: %w", err)
		} else if !holds {
			return nil, nil
		}
	}
	err := e.aim(m, t, s)
	if err == nil {
		e.Input, err = text("input", t.Input, s)
	}
	if t.Input == nil && t.Set == nil {
		e.Input = codec.Text(message.Body)
	}
	if err == nil {
		e.Thread, err = thread(t, s)
	}
	if err != nil {
		return e, err
	}
	e.Fields = make(map[string]reducer.Offer, len(t.Set))
	for _, b := range t.Set {
		value, err := b.Value.Value(s)
		if err != nil {
			return e, fmt.Errorf("set.%s: %w", b.Name, err)
		}
		e.Fields[b.Name] = offer(m.Field(b.Name), value)
	}
	return e, nil
}

func (e *Effect) aim(m *compiled.Machine, t *compiled.Trigger, s scope) error {
	if t.Run != nil {
		id, err := name("the run's id", t.Run, s)
		if err == nil {
			err = naming.Check("run id", id)
		}
		if err == nil {
			e.Run = id
		}
		return err
	}
	for _, b := range t.Where {
		value, err := b.Value.Value(s)
		if err == nil {
			value, err = indexed(m.Field(b.Name), value)
		}
		if err != nil {
			return fmt.Errorf("where.%s: %w", b.Name, err)
		}
		e.Where = append(e.Where, Condition{b.Name, codec.Text(value)})
	}
	return nil
}

// thread keeps a sender from reaching a submitter's memory by naming its thread. The template itself may name the
// submitter, and an event may hand on the thread of its own run.
func thread(t *compiled.Trigger, s scope) (string, error) {
	thread, err := name("thread", t.Thread, s)
	label, submitters := topology.SubmitterLabel(thread)
	if !submitters || strings.HasPrefix(t.Thread.String(), strings.TrimSuffix(thread, label)) {
		return thread, err
	}
	if event, _ := s.message.Body.(map[string]any); t.Event.Machine != "" && event["thread"] == thread {
		return thread, nil
	}
	return "", fmt.Errorf("thread: %q is a submitter's, which a message may not choose: begin the template with USER/ to allow it", codec.Cut(thread, 80))
}

// maxKeyBytes is less than any text that the index has cut, so a value that it finds is the field's whole value.
const maxKeyBytes = schemas.MaxIndexedBytes - utf8.UTFMax

// indexed returns a value as a field would hold it.
func indexed(f *compiled.Field, value any) (fitted any, err error) {
	if o := offer(f, value); o.Text {
		fitted, err = fieldtype.Read(f.Field, o.Value.Inline.(string))
	} else {
		fitted, err = fieldtype.Fit(f.Field, value)
	}
	switch {
	case err != nil:
		return nil, err
	case fitted == nil:
		return nil, errors.New("the value is blank")
	case len(codec.Text(fitted)) > maxKeyBytes:
		return nil, fmt.Errorf("the value is longer than the limit of %d bytes", maxKeyBytes)
	}
	return fitted, nil
}

// offer lets a sender's text stand for a number, and a number for text, since senders write their ids either way.
func offer(f *compiled.Field, value any) reducer.Offer {
	_, isText := value.(string)
	holdsText := f.Type == schemas.TypeString || f.Type == schemas.TypeEnum || f.Type == schemas.TypeBlob
	if value != nil && (holdsText || isText && f.Type != schemas.TypeJSON) {
		return reducer.Offer{Value: schemas.Value{Inline: codec.Text(value)}, Text: true}
	}
	return reducer.Offer{Value: schemas.Value{Inline: value}}
}

func text(what string, t *expr.Template, s scope) (string, error) {
	if t == nil {
		return "", nil
	}
	text, err := t.Text(s)
	if err != nil {
		return "", fmt.Errorf("%s: %w", what, err)
	}
	return text, nil
}

// name refuses one to which the message has added nothing, since all that lack the value would share it.
func name(what string, t *expr.Template, s scope) (string, error) {
	name, err := text(what, t, s)
	if name != "" && name == t.Around() && name != t.String() {
		return "", fmt.Errorf("%s: it is only %q, since what the message adds to it is null or empty", what, name)
	}
	return name, err
}

// Start returns the effect of a trigger that starts runs of a machine.
func (e *Effect) Start(machine string) reducer.Start {
	return reducer.Start{Machine: machine, Input: schemas.Value{Inline: e.Input}, Thread: e.Thread, Fields: e.Fields}
}

// scope is an [expr.Scope] with no run.
type scope struct{ message Message }

func (scope) Has(string) bool                      { return false }
func (scope) Field(string) (any, error)            { return nil, nil }
func (scope) Visits(string) int64                  { return 0 }
func (scope) Content(schemas.Blob) (string, error) { return "", errors.New("a message holds no blob") }

func (s scope) Var(name string) (any, error) {
	switch name {
	case "now":
		return s.message.Time.Std(), nil
	case "headers":
		headers := make(map[string]any, len(s.message.Headers))
		for name, value := range s.message.Headers {
			headers[name] = value
		}
		return headers, nil
	}
	return s.message.Body, nil
}
