package llm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/schema"
)

const (
	updateTool = "updateContext"
	readTool   = "readContext"
)

func (s *session) contextTools() []ownTool {
	field := map[string]any{"type": "string", "description": "The field's name."}
	return []ownTool{
		newOwnTool(updateTool, "Write one of your fields. Call it once for each, in the same reply if you can.",
			map[string]any{"field": field, "value": map[string]any{"description": "The value, of the field's type."}}, s.updateContext),
		newOwnTool(readTool, "Read the whole value of a field of the CONTEXT.", map[string]any{"field": field}, s.readContext),
	}
}

// updateContext checks a write as the reducer will, so that a mistake costs an exchange and not a turn.
func (s *session) updateContext(arguments map[string]any) (*transcript.Outcome, error) {
	name := codec.Text(arguments["field"])
	i := slices.IndexFunc(s.call.Requires, func(q schemas.Requirement) bool { return q.Name == name })
	if i < 0 {
		var names []string
		for _, q := range s.call.Requires {
			names = append(names, q.Name)
		}
		return nil, fmt.Errorf("you may not write %q; your fields are: %s", codec.Cut(name, 80), strings.Join(names, ", "))
	}
	q := s.call.Requires[i]
	value, err := typed(&q.Field, arguments["value"])
	if err == nil && value != nil {
		value, err = s.guardField(&q.Field, value)
	}
	if err != nil {
		return nil, err
	}
	if value == nil && q.Required {
		return nil, fmt.Errorf("field %s is required, and a blank value counts as none", name)
	}
	if earlier := s.t.Staged[name]; fieldtype.Collects(q.Type) && earlier != nil {
		value = codec.Combine(earlier, value)
	}
	if err := s.validateField(&q.Field, value); err != nil {
		return nil, err
	}
	return &transcript.Outcome{Text: "Staged " + name + ".", Staged: schemas.Fields{name: value}}, nil
}

// typed also reads text by the field's type, since models often quote a number or an object.
func typed(f *schemas.Field, value any) (any, error) {
	text, isText := value.(string)
	switch _, isList := value.([]any); {
	case isText && f.Type == schemas.TypeJSON:
		parsed, _ := codec.ParseJSON([]byte(text))
		switch parsed.(type) {
		case []any, map[string]any:
			value = parsed
		}
	case isText:
		return fieldtype.Read(*f, text)
	case f.Type == schemas.TypeList && !isList && value != nil:
		value = []any{value}
	}
	return fieldtype.Fit(*f, value)
}

func (s *session) guardField(f *schemas.Field, value any) (any, error) {
	checked := codec.Text
	switch f.Type {
	case schemas.TypeEnum, schemas.TypeBool, schemas.TypeInt, schemas.TypeNumber: // a check is about prose
		checked = nil
	}
	guarded, err := s.output.Apply("the value for field "+f.Name, value, checked)
	if err != nil {
		return nil, err
	}
	return fieldtype.Fit(*f, guarded)
}

// validateField applies the field's schema to the value that it would have.
func (s *session) validateField(f *schemas.Field, value any) error {
	if f.Schema == "" || value == nil {
		return nil
	}
	compiled, err := schema.Compile([]byte(f.Schema))
	if err != nil {
		return err
	}
	if held, present := s.call.Context[f.Name]; present && fieldtype.Collects(f.Type) {
		if held.Log != nil && compiled.Allows(value, held.Log.Count, func() ([]any, error) {
			current, err := s.field(f.Name)
			items, _ := current.([]any)
			return items, err
		}) {
			return nil
		}
		current, err := s.field(f.Name)
		if err != nil {
			return err
		}
		value = codec.Combine(current, value)
	}
	if fault := compiled.Validate(value); fault != nil {
		why, err := s.input.Filter("field "+f.Name, fault.Error()) // it may quote what the field holds
		return cmp.Or(err, fmt.Errorf("field %s would not meet its schema: %s", f.Name, why))
	}
	return nil
}

// chunks spares each turn of a long run the fetching of a list's older items.
var chunks refs.Chunks

// field loads a present field, which is not to be changed.
func (s *session) field(name string) (any, error) {
	log := s.call.Context[name].Log
	if log == nil {
		return s.call.Field(name)
	}
	value, err := chunks.Load(*log, func(ref schemas.Ref) ([]byte, error) {
		data, err := s.call.Load(schemas.Value{Ref: &schemas.Ref{ID: ref.ID, Size: ref.Size}})
		return []byte(codec.Text(data)), err
	}, func(int64) error { return nil })
	if err != nil {
		return nil, fmt.Errorf("field %s: %w", name, err)
	}
	return value, nil
}

func (s *session) readContext(arguments map[string]any) (*transcript.Outcome, error) {
	name := codec.Text(arguments["field"])
	held, present := s.call.Context[name]
	if !present {
		return nil, fmt.Errorf("field %q has no value; those that have one are: %s",
			codec.Cut(name, 80), cmp.Or(strings.Join(slices.Sorted(maps.Keys(s.call.Context)), ", "), "none"))
	}
	if refs.Size(held) > schemas.MaxValueBytes {
		return nil, fmt.Errorf("field %s has %d bytes, which is too much to read", name, refs.Size(held))
	}
	value, err := s.fieldValue(name, schemas.MaxValueBytes)
	if err == nil {
		value, err = s.input.Apply("field "+name, value, func(v any) string { return paragraphs(s.brief.input, codec.Text(v)) })
	}
	if err != nil {
		return nil, err
	}
	return &transcript.Outcome{Text: codec.Text(value)}, nil
}
