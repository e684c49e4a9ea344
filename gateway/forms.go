package gateway

import (
	"crypto/rand"
	"slices"

	"github.com/stagebell/stagebell/schemas"
)

const fieldPrefix = "field." // of a control's name, so that no field is taken for one of the form's own

// form is what all forms have. A page gives it to the template "opening", and adds its controls, a button and </form>.
type form struct {
	// ID names what the form is about, so that what was typed for one thing is never put into the form of another.
	ID   string
	Post string // where it goes
	// Request is new each time that a form is shown. The same one twice is a double click.
	Request string
	Inputs  []input
	Refusal string
}

func newForm(id, post string) form { return form{ID: id, Post: post, Request: rand.Text()} }

// Typed reports whether any input has a value.
func (f *form) Typed() bool {
	return slices.ContainsFunc(f.Inputs, func(in input) bool { return in.Typed != "" })
}

// refuse has the form come back with the reason, and with what was sent.
func (f *form) refuse(in *sent, why error) {
	for i := range f.Inputs {
		f.Inputs[i].Typed = in.typed[f.Inputs[i].Name]
	}
	f.Refusal = why.Error()
}

// input is the control for one field.
type input struct {
	Name, Label string
	Type        schemas.Type
	Choices     []string
	Required    bool
	Corrects    bool // the field has a value, which a blank keeps
	Typed       string
}

func newInput(f schemas.Field, required bool) input {
	in := input{Name: f.Name, Label: f.Description, Type: f.Type, Choices: f.Values, Required: required}
	if f.Type == schemas.TypeBool {
		in.Choices = []string{"yes", "no"}
	}
	return in
}

// Key is the control's name.
func (in input) Key() string { return fieldPrefix + in.Name }

// Hint says how to write a value, where the control does not.
func (in input) Hint() string {
	return map[schemas.Type]string{
		schemas.TypeInt: "a whole number", schemas.TypeNumber: "a number", schemas.TypeList: "a JSON array, or text for one item",
		schemas.TypeMap: "a JSON object", schemas.TypeJSON: "JSON",
	}[in.Type]
}
