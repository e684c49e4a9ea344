package reducer

import (
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func isPrivate(f *compiled.Field) bool { return f != nil && f.Private }

// WritesPrivate reports whether an attempt's result may go to a private field. It does not know of one that is closed.
func (r *Run) WritesPrivate(token string) bool {
	i := r.find(r.Calls, token)
	return i < 0 || r.writesPrivate(&r.Calls[i])
}

func (r *Run) writesPrivate(c *stored.Call) bool {
	return c.Role == stored.RoleWork && isPrivate(declared(r.state(), c.Index).Into) || slices.ContainsFunc(r.writable(c), isPrivate)
}

// mayQuotePrivate is for the errors that show the values at fault. Those leave out a private field, but know nothing of
// an output that has gone into one, or of what a child has been given.
func (r *Run) mayQuotePrivate(kind schemas.Kind) bool {
	quotes := kind == schemas.KindNoTransition || kind == schemas.KindExpression || kind == schemas.KindInvalidOutput
	return quotes && (r.PrivateOutput || r.Parent != nil)
}

// Withheld returns an error as a submitter may see it. With always, its message is left out even if it is not private.
func Withheld(err *schemas.Error, always bool) *schemas.Error {
	if err == nil || !err.Private && !always {
		return err
	}
	shown := *err
	shown.Message = "the cause is not shown to a submitter, since it may quote a private field"
	return &shown
}

// Cover takes out of a run's event all that a submitter may not see but its values.
func (r *Run) Cover(e *schemas.Event) {
	isChild := r.Parent != nil // which may have been given a private field
	e.Error = Withheld(e.Error, isChild)
	if e.Private || isChild {
		e.Output = nil
	}
	if isChild {
		e.Data = nil
	}
	switch e.Type {
	case schemas.EventRefused, schemas.EventLost: // which quote another's answer, or a program's last words
		e.Reason = ""
	case schemas.EventWritten:
		e.Fields = slices.DeleteFunc(slices.Clone(e.Fields), func(name string) bool { return isPrivate(r.machine.Field(name)) })
	default:
	}
}

// RootSubmitter names the key that started the run's tree, if that key may see only its own runs.
func (r *Run) RootSubmitter() string {
	if r.Parent != nil {
		return r.Parent.Submitter
	}
	return r.Submitter
}
