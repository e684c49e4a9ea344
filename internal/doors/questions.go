package doors

import (
	"encoding/json"
	"slices"

	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/schemas"
)

// Questions returns what a tree asks of its submitter and of other people, once it needs an answer.
func Questions(run *schemas.Run) []schemas.Waiting {
	if !shown.Asks(run) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(run.Waiting), func(w schemas.Waiting) bool { return !ForCaller(w) && w.From != schemas.FromUser })
}

// ForCaller reports a question that a model may answer.
func ForCaller(w schemas.Waiting) bool { return w.From == schemas.FromSubmitter }

// Question is what a model is told of one.
type Question struct {
	Run      string       `json:"run"`
	Visit    int          `json:"visit"`
	Field    string       `json:"field"`
	From     schemas.From `json:"from"`
	Type     schemas.Type `json:"type"`
	Label    string       `json:"label,omitempty"`
	Values   []string     `json:"values,omitempty"`
	Schema   any          `json:"schema,omitempty" jsonschema:"a JSON Schema that the answer must fit"`
	Optional bool         `json:"optional,omitempty"`
	Value    any          `json:"value,omitempty" jsonschema:"what the field has now, and keeps unless it is corrected"`
}

// Tell returns [Questions] as a model is told of them, and with them the fields that it may correct.
func Tell(run *schemas.Run) []Question {
	told, open := []Question{}, Questions(run)
	if open != nil {
		open = append(open, run.Correctable...)
	}
	for _, w := range open {
		q := Question{Run: w.Run, Visit: w.Visit, Field: w.Field, From: w.From, Type: w.Type, Optional: w.Optional}
		if ForCaller(w) {
			q.Label, q.Values, q.Schema, q.Value = w.Label, w.Values, orNil(w.Schema), orNil(w.Value)
		}
		told = append(told, q)
	}
	return told
}

func orNil(value json.RawMessage) any {
	if value == nil {
		return nil
	}
	return value
}
