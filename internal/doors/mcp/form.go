package mcp

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/schemas"
)

// form is one approval, or the other questions of one run for a user, with the fields that may be corrected.
type form struct {
	// id differs for any other questions, and for the same ones in another visit.
	id          string
	machine     string
	questions   []schemas.Waiting
	correctable []schemas.Waiting
}

func forUser(w schemas.Waiting) bool { return w.From == schemas.FromUser }

func formsOf(run *schemas.Run) (forms []*form) {
	byKey := map[[2]string]*form{}
	for _, w := range doors.Questions(run) {
		if !forUser(w) {
			continue
		}
		key := [2]string{w.Run}
		if w.Type == schemas.TypeApproval {
			key[1] = w.Field
		}
		f := byKey[key]
		if f == nil {
			f = &form{machine: run.Machine}
			byKey[key], forms = f, append(forms, f)
		}
		f.id, f.questions = doors.Digest(f.id, w.Run, w.Visit, w.Since, w.Field), append(f.questions, w)
	}
	for _, w := range run.Correctable {
		if f := byKey[[2]string{w.Run}]; f != nil && w.Type != schemas.TypeBlob {
			f.id, f.correctable = doors.Digest(f.id, w.Field), append(f.correctable, w)
		}
	}
	// What may be left open is not pressed on a person while the run needs something else.
	needed := func(w schemas.Waiting) bool { return !w.Optional }
	if slices.ContainsFunc(doors.Questions(run), needed) {
		forms = slices.DeleteFunc(forms, func(f *form) bool { return !slices.ContainsFunc(f.questions, needed) })
	}
	return forms
}

// formOf returns the first that is open, or the one with an id, or nil.
func formOf(run *schemas.Run, id string) *form {
	for _, f := range formsOf(run) {
		if id == "" || id == f.id {
			return f
		}
	}
	return nil
}

// formTypes are those that a form has. Any other value is typed as text.
var formTypes = map[schemas.Type]string{schemas.TypeBool: "boolean", schemas.TypeInt: "integer", schemas.TypeNumber: "number"}

// request has no defaults, so that nothing is approved by a slip.
func (f *form) request(refusal string) *sdk.ElicitParams {
	first := f.questions[0]
	lines := []string{fmt.Sprintf("%s (run %s) asks:", f.machine, first.Run)}
	if refusal != "" {
		lines = slices.Insert(lines, 0, "That was not taken: "+refusal)
	}
	properties, required := map[string]any{}, []string{}
	for _, w := range f.questions {
		if w.Type == schemas.TypeApproval {
			lines = append(lines, w.Label, fmt.Sprintf("May %s run with these arguments?", w.Tool), shown.Arguments(w.Arguments))
			properties["verdict"], required = map[string]any{"type": "string", "enum": []string{"reject", "approve"}}, []string{"verdict"}
			properties["reason"] = typed("string", "Why, if you reject it.")
			properties["arguments"] = typed("string", "Other arguments to approve it with, as JSON."+mustFit(w))
			continue
		}
		properties[w.Field] = property(w, cmp.Or(formTypes[w.Type], "string"), "")
		if !w.Optional {
			required = append(required, w.Field)
		}
		lines = append(lines, cmp.Or(w.Label, w.Field))
	}
	for _, w := range f.correctable { // as text, since a client may send false or 0 for a control that nobody has touched
		if w.Type == schemas.TypeBool {
			w.Values = []string{"true", "false"}
		}
		properties[w.Field] = property(w, "string", fmt.Sprintf("%s A blank keeps %s.", w.Label, cmp.Or(string(w.Value), "its value")))
	}
	return &sdk.ElicitParams{
		Mode: "form", Message: strings.Join(slices.Compact(slices.DeleteFunc(lines, func(line string) bool { return line == "" })), "\n\n"),
		RequestedSchema: map[string]any{"type": "object", "properties": properties, "required": required},
	}
}

func property(w schemas.Waiting, kind, description string) map[string]any {
	p := map[string]any{"type": kind, "title": w.Field}
	if w.Values != nil {
		p["enum"] = w.Values
	}
	if w.Type == schemas.TypeList || w.Type == schemas.TypeMap || w.Type == schemas.TypeJSON {
		description += " As JSON."
	}
	if description = strings.TrimSpace(description + mustFit(w)); description != "" {
		p["description"] = description
	}
	return p
}

// mustFit gives a schema as text, since a form's own can say little of one.
func mustFit(w schemas.Waiting) string {
	if w.Schema == nil {
		return ""
	}
	return " It must fit the JSON Schema " + string(w.Schema)
}

func (f *form) answer(content map[string]any) (doors.Answer, error) {
	first := f.questions[0]
	answer := doors.Answer{To: first.Run, Visit: first.Visit, Who: "the user of an MCP client", Request: doors.Digest(f.id, content)}
	answer.Text = map[string]string{}
	if first.Type == schemas.TypeApproval {
		verdict := map[string]any{}
		for key, value := range content {
			if !codec.Blank(value) {
				verdict[key] = value
			}
		}
		if edited, isText := verdict["arguments"].(string); isText {
			var err error
			if verdict["arguments"], err = codec.ParseJSON([]byte(edited)); err != nil {
				return answer, doors.Invalid("the arguments are not JSON: %v", err)
			}
		}
		answer.Typed = map[string]any{first.Field: verdict}
		return answer, nil
	}
	for _, w := range slices.Concat(f.questions, f.correctable) {
		value := content[w.Field]
		if n, isNumber := value.(float64); isNumber && w.Type == schemas.TypeInt && math.Abs(n) >= 1<<53 {
			return answer, doors.Invalid("%s has more digits than a form keeps: answer it on the page, or with stagebell answer", w.Field)
		}
		if !codec.Blank(value) {
			answer.Text[w.Field] = codec.Text(value)
		}
	}
	return answer, nil
}
