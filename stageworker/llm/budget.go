package llm

import (
	"cmp"
	"context"
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

var errSteps = &schemas.Error{Kind: schemas.KindBudget, Message: "budget.steps", Final: true}

// mayRequest holds the call to the state's exchanges, the entry's budget and the run's.
func (s *session) mayRequest(ctx context.Context) error {
	used, budget := s.t.Usage, s.budget
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.t.Exchanges > 0 && s.t.Requests >= int64(s.t.Exchanges):
		return errExchanges
	case used.Requests >= int64(budget.Steps):
		return fmt.Errorf("agent %s is not done after the %d model requests of its %w", s.name, budget.Steps, errSteps)
	case budget.Tokens > 0 && used.Tokens() >= budget.Tokens:
		return s.tokensSpent()
	case budget.Cost > 0 && used.Cost >= budget.Cost:
		return s.costSpent()
	case s.call.Budgeted && !s.asked:
		s.asked = true
		return s.call.Spend(schemas.Usage{})
	}
	return nil
}

// requestsLeft is how many more the state's exchanges and the entry's steps allow.
func (s *session) requestsLeft() int64 {
	left := int64(s.budget.Steps) - s.t.Usage.Requests
	if s.t.Exchanges > 0 {
		left = min(left, int64(s.t.Exchanges)-s.t.Requests)
	}
	return left
}

// budgetLeft is what agents that are tools may still spend. Zero would be no limit, so a spent budget leaves the least.
func (s *session) budgetLeft() (left schemas.Budget) {
	const leastCost = 1e-12
	if s.budget.Tokens > 0 {
		left.Tokens = max(s.budget.Tokens-s.t.Usage.Tokens(), 1)
	}
	if s.budget.Cost > 0 {
		left.Cost = max(schemas.Usage{Cost: s.budget.Cost}.Beyond(s.t.Usage).Cost, leastCost)
	}
	return left
}

// charge records and counts one try. The mesh hears only of this holder's: it has the others' totals from them.
// A try that was turned away used nothing, and is no step.
func (s *session) charge(m *candidate, try *transcript.Request, reply *model.Reply) error {
	if reply == nil || try.Error != "" && reply.Usage == (model.Usage{}) {
		s.t.Add(transcript.Event{Request: try})
		return nil
	}
	usage := priced(reply.Usage, *cmp.Or(m.spec.Price, &schemas.Price{}))
	s.t.Add(transcript.Event{Request: try, Usage: &usage})
	return s.call.Spend(usage)
}

// priced is the usage of one request.
func priced(tokens model.Usage, price schemas.Price) schemas.Usage {
	read := min(max(tokens.CacheRead, 0), tokens.Input)
	written := min(max(tokens.CacheWrite, 0), tokens.Input-read)
	readPrice, writePrice := *cmp.Or(price.CacheRead, &price.Input), *cmp.Or(price.CacheWrite, &price.Input)
	millionths := float64(tokens.Input-read-written)*price.Input + float64(read)*readPrice + float64(written)*writePrice +
		float64(tokens.Output)*price.Output
	return schemas.Usage{
		Requests: 1, InputTokens: tokens.Input, OutputTokens: tokens.Output,
		CacheReadTokens: read, CacheWriteTokens: written, Cost: millionths / 1e6,
	}
}

// overspent refuses a reply that took the call past its budget, as a run's budget would.
func (s *session) overspent() error {
	switch used, budget := s.t.Usage, s.budget; {
	case budget.Tokens > 0 && used.Tokens() > budget.Tokens:
		return s.tokensSpent()
	case budget.Cost > 0 && used.Cost > budget.Cost:
		return s.costSpent()
	}
	return nil
}

func (s *session) tokensSpent() error {
	return budgetError("agent %s has used %d tokens, and its budget.tokens is %d", s.name, s.t.Usage.Tokens(), s.budget.Tokens)
}

func (s *session) costSpent() error {
	return budgetError("agent %s has cost %s, and its budget.cost is %s", s.name, codec.FormatCost(s.t.Usage.Cost), codec.FormatCost(s.budget.Cost))
}

func budgetError(format string, args ...any) error {
	return &schemas.Error{Kind: schemas.KindBudget, Message: fmt.Sprintf(format, args...), Final: true}
}
