package gateway

import (
	"maps"
	"net/http"

	"github.com/stagebell/stagebell/gateway/internal/form"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// posted reads a form for the function that carries it out. If that redirects, the form has been taken, and the next page says so.
func posted(act func(*http.Request, *form.Sent) (*page, error)) func(*http.Request) (*page, error) {
	return func(r *http.Request) (p *page, _ error) {
		err := form.Receive(r, func(in *form.Sent) (err error) {
			if p, err = act(r, in); err == nil && p.redirect != "" {
				p.Taken = takenBy(r)
			}
			return err
		})
		return p, err
	}
}

var errStale = &schemas.APIError{Code: schemas.CodeRefused, Message: "this form is out of date: the run has moved on since it was shown"}

// unsent is a form that can never be sent. What was typed is shown as text, and never in the form of another question.
type unsent struct {
	Run, Refusal string
	Typed        map[string]string
	Unsure       bool // the mesh has not replied, and may have taken it
}

func unsentOf(run string, in *form.Sent, why error) *unsent {
	typed := maps.Clone(in.Typed)
	maps.DeleteFunc(typed, func(_, text string) bool { return codec.Blank(text) })
	return &unsent{run, why.Error(), typed, !refused(why)}
}

func stale(run string, in *form.Sent, why error) *page {
	return &page{template: "stale", status: statusOf(why), Title: run, Tab: "runs", Body: unsentOf(run, in, why)}
}
