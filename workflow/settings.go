package workflow

import (
	"cmp"
	"time"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// head is the workflow's machine, less its variables and states.
func (w *Workflow) head() *spec.FSM {
	fsm := &spec.FSM{Name: w.name, Version: w.Version, Description: w.Description, Policy: w.policy, Schedule: unlessZero(spec.Schedule(w.Schedule))}
	p, given := &fsm.Policy, &w.Policy
	p.Share, p.Priority, p.Concurrency = given.Share, given.Priority, unlessZero(spec.ConcurrencySpec(given.Concurrency))
	p.MaxExchangesPerStage, p.MaxExchangesPerAgentPerStage = given.MaxExchangesPerStage, given.MaxExchangesPerAgentPerStage
	p.CheckpointEvery, p.OnFailure = given.CheckpointEvery, given.OnFailure
	return fsm
}

// withFields is the state's declaration, with what its exported fields say.
func (s *State) withFields() spec.StateSpec {
	decl, undo := s.spec, &s.Compensate
	decl.OnEnter, decl.OnExit = withEffects(decl.OnEnter, s.Entering), withEffects(decl.OnExit, s.Leaving)
	if s.MaxBackoff != 0 {
		retry := *cmp.Or(decl.Retry, new(spec.RetrySpec))
		retry.MaxBackoff, decl.Retry = duration(s.MaxBackoff), &retry
	}
	if undo.Input != "" {
		decl.Compensate.Input = undo.Input
	}
	decl.Compensate.Timeout = duration(undo.Timeout)
	decl.Compensate.Retry = unlessZero(spec.RetrySpec{Attempts: undo.Attempts, Backoff: duration(undo.Backoff), MaxBackoff: duration(undo.MaxBackoff)})
	return decl
}

func duration(d time.Duration) *schemas.Duration { return unlessZero(schemas.Duration(d)) }

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
