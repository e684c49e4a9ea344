package llm

import (
	"context"
	"errors"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// react serves a call, or a turn in a requires state.
func (s *session) react(ctx context.Context) (stageworker.Result, error) {
	if len(s.call.Requires) > 0 {
		s.goal.tools = s.contextTools()
	}
	if s.call.Turn > 0 {
		return s.turn(ctx)
	}
	s.goal.form, s.goal.instructions = s.form, s.form.request()
	if err := s.open(ctx, ""); err != nil {
		return stageworker.Result{}, err
	}
	a, err := s.converse(ctx)
	if err == nil {
		a, err = s.conclude(ctx, a)
	}
	if err != nil {
		return stageworker.Result{}, err
	}
	return stageworker.Result{Output: a.text, Data: a.data, Set: s.t.Staged}, nil
}

// turn ends with whatever is staged. If that is not enough, the reducer summons the agent again, or
// raises exchange_limit.
func (s *session) turn(ctx context.Context) (stageworker.Result, error) {
	s.goal.reached = func() bool { return s.staged(true) }
	if err := s.open(ctx, ""); err != nil {
		return stageworker.Result{}, err
	}
	_, err := s.converse(ctx)
	if errors.Is(err, errExchanges) || errors.Is(err, errSteps) && s.staged(false) {
		err = nil
	}
	if err == nil {
		err = s.end()
	}
	if err == nil && s.staged(false) {
		err = s.remember(ctx, schemas.JSON(map[string]any(s.t.Staged)))
	}
	return stageworker.Result{Set: s.t.Staged, Structured: true}, err
}

// staged reports whether the required fields are taken care of and, if asked, the optional ones too.
func (s *session) staged(optional bool) bool {
	for _, q := range s.call.Requires {
		_, staged := s.t.Staged[q.Name]
		_, present := s.call.Context[q.Name]
		if !staged && (q.Required && !present || !q.Required && optional) {
			return false
		}
	}
	return len(s.t.Staged) > 0
}
