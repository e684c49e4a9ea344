// Package form makes the controls for fields and for a tool's arguments, and reads what a browser sends of them.
package form

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/url"
	"slices"

	"github.com/stagebell/stagebell/schemas"
)

// Form is what all forms have. A page gives it to the template "opening", and adds its controls, a button and </form>.
type Form struct {
	// ID names what the form is about, so that what was typed for one thing is never put into the form of another.
	ID string
	// Topic is the same for each ID that a question has as it changes.
	Topic string
	Post  string // where it goes
	// Request is new each time that a form is shown. The same one twice is a double click.
	Request string
	Inputs  []Input
	Refusal string
}

// New returns a form with no inputs.
func New(id, post string) Form { return Form{ID: id, Topic: id, Post: post, Request: rand.Text()} }

// Typed reports whether any input has a value, or has lost one.
func (f *Form) Typed() bool {
	return slices.ContainsFunc(f.Inputs, func(in Input) bool { return in.Typed != "" || in.Lost != "" })
}

// Faults counts the inputs that are marked as wrong.
func (f *Form) Faults() (n int) {
	for _, in := range f.Inputs {
		if in.Fault != "" {
			n++
		}
	}
	return n
}

// Refuse has the form come back with the reason, with what was sent, and with each wrong field marked.
func (f *Form) Refuse(in *Sent, why error) {
	var faults map[string]string
	if refusal, ok := errors.AsType[*schemas.APIError](why); ok {
		faults = refusal.Fields
	}
	// If the mesh has given no reply, the form may have counted, and must then not count again.
	f.Refusal, f.Request = why.Error(), cmp.Or(in.showing, f.Request)
	first, text := true, in.Given()
	for i := range f.Inputs {
		control := &f.Inputs[i]
		name, _ := url.QueryUnescape(control.Name) // as an argument's is escaped
		control.Typed, control.Lost, control.Fault = in.Typed[control.Name], in.filenames[control.Name], faults[name]
		if in.unfit && control.Fault == "" {
			if err := control.check(text[control.Name]); err != nil {
				control.Fault = err.Error()
			}
		}
		control.Focus = first && control.Fault != ""
		first = first && !control.Focus
	}
}

// misfit is a refusal that marks fields, as those of the mesh do.
func misfit(message string, fields map[string]string) error {
	return &schemas.APIError{Code: schemas.CodeInvalid, Message: message, Fields: fields}
}
