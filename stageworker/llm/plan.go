package llm

import (
	"context"
	"errors"
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const (
	replanTool = "replan"
	// A plan goes into an event, which has to be small.
	maxPlanBytes = 8 << 10
)

var planProperties = map[string]any{"steps": map[string]any{"type": "array", "items": map[string]any{"type": "string"}}}

// planAndExecute serves whichever state of the preset's machine is calling.
func (s *session) planAndExecute(ctx context.Context) (stageworker.Result, error) {
	s.goal.tools = []ownTool{newOwnTool(replanTool,
		"End the current step, and replace all the steps after it. Use it when the plan no longer fits. With no steps, you go on to the answer.",
		planProperties, s.replan)}
	switch s.call.State {
	case spec.StatePlan:
		return s.plan(ctx)
	case spec.StateExecute:
		return s.execute(ctx)
	}
	s.goal.form, s.goal.noTools = s.form, true
	a, err := s.step(ctx, paragraphs("The plan is finished. Now give your whole answer to the task.", s.form.request()))
	if err != nil {
		return stageworker.Result{}, err
	}
	return s.finish(ctx, a, nil)
}

func (s *session) step(ctx context.Context, prompt string) (*answer, error) {
	if err := s.openStep(ctx, prompt); err != nil {
		return nil, err
	}
	return s.converse(ctx)
}

func (s *session) plan(ctx context.Context) (stageworker.Result, error) {
	f, err := newForm(objectOf(planProperties))
	if err != nil {
		return stageworker.Result{}, err
	}
	shaped := f.validate
	f.name, f.interim, f.validate = "the form of a plan", true, func(v any) error { return errors.Join(shaped(v), checkPlan(v)) }
	s.goal.form, s.goal.noTools = f, true
	a, err := s.step(ctx, paragraphs(fmt.Sprintf("Do not start on this task yet. First plan it, in as few steps as it needs, each one sentence. "+
		"You will then carry them out one at a time, with your tools, in at most %d replies in all.", max(s.budget.Steps-2, 1)), f.request()))
	if err != nil {
		return stageworker.Result{}, err
	}
	return s.pass(nil, map[string]any{spec.FieldPlan: a.data.(map[string]any)["steps"]})
}

func checkPlan(plan any) error {
	if len(schemas.JSON(plan)) > maxPlanBytes {
		return fmt.Errorf("the plan is longer than %d bytes", maxPlanBytes)
	}
	return nil
}

func (s *session) execute(ctx context.Context) (stageworker.Result, error) {
	plan, err := s.call.Field(spec.FieldPlan)
	steps, _ := plan.([]any)
	if len(steps) == 0 {
		return stageworker.Result{}, errors.Join(errors.New("there is no step to carry out"), err)
	}
	s.goal.reached = func() bool { return s.t.Staged[spec.FieldPlan] != nil }
	a, err := s.step(ctx, "Carry out this step and no other, then say what came of it: "+codec.Text(steps[0]))
	switch {
	case err != nil:
		return stageworker.Result{}, err
	case a == nil:
		return s.pass(map[string]any{"replanned": true}, map[string]any{spec.FieldPlan: s.t.Staged[spec.FieldPlan]})
	}
	return s.pass(nil, map[string]any{spec.FieldPlan: steps[1:]})
}

func (s *session) replan(arguments map[string]any) (*transcript.Outcome, error) {
	steps, err := s.output.Apply("the plan", arguments["steps"], nil)
	if err == nil {
		err = checkPlan(steps)
	}
	if err != nil {
		return nil, err
	}
	return &transcript.Outcome{Text: "The plan is replaced.", Staged: schemas.Fields{spec.FieldPlan: steps}}, nil
}
