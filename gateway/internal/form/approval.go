package form

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/gateway/internal/inert"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/schemas"
)

// The inputs of an approval, besides one for each argument.
const (
	moreInput   = "more"
	reasonInput = "reason"
)

// Approval is the part of a form that is for one use of a tool.
type Approval struct {
	Agent, Tool string
	Question    inert.Reading
	arguments   map[string]json.RawMessage
}

// NewApproval also returns its inputs: the reason, the arguments to add, and then one for each argument.
func NewApproval(w schemas.Waiting) (*Approval, []Input) {
	a := &Approval{Agent: w.Agent, Tool: w.Tool, Question: inert.Read(w.Label)}
	_ = json.Unmarshal(w.Arguments, &a.arguments) // the mesh has written them
	inputs := []Input{
		{Name: reasonInput, Type: schemas.TypeString, Blank: "optional; the agent is told"},
		{Name: moreInput, Title: "Arguments to add", Type: schemas.TypeMap, Description: "One that is null here is taken away."},
	}
	schema := outlineOf(string(w.Schema))
	for _, name := range slices.Sorted(maps.Keys(a.arguments)) {
		in, declared := argumentInput(name, a.arguments[name]), schema.Properties[name]
		if in.Description = declared.Description; in.Type == schemas.TypeString && slices.Contains(declared.words(), in.Typed) {
			in.Choices, in.Required = declared.words(), true
		}
		inputs = append(inputs, in)
	}
	return a, inputs
}

// argumentInput has text as it is, unless a control would hide or alter some of it. Such text is JSON, with escapes.
func argumentInput(name string, argument json.RawMessage) Input {
	quoted := shown.Arguments(json.RawMessage(codec.JSON(name)))
	in := Input{Name: "arguments." + url.QueryEscape(name), Title: quoted, Type: schemas.TypeJSON, Typed: shown.Arguments(argument)}
	if name != "" && quoted == `"`+strings.TrimSpace(name)+`"` {
		in.Title = name
	}
	plain, _ := codec.ParseJSON(argument)
	switch plain := plain.(type) {
	case string:
		if strings.Trim(plain, " ") == plain && !strings.ContainsFunc(plain, func(c rune) bool { return c != '\n' && shown.Unseen(c) }) {
			// One line would scroll a long text out of sight.
			in.Type, in.Typed, in.Prose = schemas.TypeString, plain, len(plain) > 24
		}
	case bool:
		in.Type, in.Choices, in.Required = schemas.TypeBool, []string{"true", "false"}, true
	case int64, float64:
		in.Type = schemas.TypeNumber
	}
	return in
}

// Answer has arguments only if some were edited. The others are then as the mesh wrote them.
func (a *Approval) Answer(verdict string, typed map[string]string) (string, error) {
	answer := map[string]any{"verdict": verdict, "reason": strings.TrimSpace(typed[reasonInput])}
	if verdict != fieldtype.Approve {
		return schemas.JSON(answer), nil
	}
	arguments, faults := map[string]any{}, map[string]string{}
	for name, argument := range a.arguments {
		in := argumentInput(name, argument)
		text, has := typed[in.Name]
		if !has || text == in.Typed {
			arguments[name] = argument
			continue
		}
		var err error
		if answer["arguments"], arguments[name] = arguments, text; in.Type != schemas.TypeString {
			arguments[name], err = codec.ParseJSON([]byte(text))
		}
		if err != nil && in.Type == schemas.TypeJSON {
			faults["arguments."+name] = "this is not JSON: " + err.Error()
		} else if err != nil {
			faults["arguments."+name] = "this is not " + in.Hint()
		}
	}
	plain, err := codec.ParseJSON([]byte(typed[moreInput]))
	more, isMap := plain.(map[string]any)
	if !codec.Blank(typed[moreInput]) && (err != nil || !isMap) {
		faults[moreInput] = "this is not a JSON object"
	}
	for name, argument := range more {
		if answer["arguments"], arguments[name] = arguments, argument; argument == nil {
			delete(arguments, name)
		}
	}
	if len(faults) > 0 {
		return "", misfit("the arguments cannot be read", faults)
	}
	return schemas.JSON(answer), nil
}
