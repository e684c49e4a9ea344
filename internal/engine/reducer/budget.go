package reducer

import (
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Workers' figures are capped, so that no sum of them can overflow.
var maxUsage = schemas.Usage{
	Requests: 1 << 40, InputTokens: 1 << 40, OutputTokens: 1 << 40, CacheReadTokens: 1 << 40, CacheWriteTokens: 1 << 40, Cost: 1 << 40,
}

// spend takes the total that a call's holder or child reports. Totals can be repeated or reordered.
func (r *Fold) spend(c *stored.Call, total schemas.Usage) {
	var reported, spent schemas.Usage
	if c.Reported != nil {
		reported = *c.Reported
	}
	more := total.Beyond(reported)
	if more.IsZero() || !total.Beyond(maxUsage).IsZero() {
		return
	}
	if c.Usage != nil {
		spent = *c.Usage
	}
	reported, spent = reported.Plus(more), spent.Plus(more)
	c.Reported, c.Usage, r.Usage, r.changed = &reported, &spent, r.Usage.Plus(more), true
	if !c.Child {
		if r.Spent == nil {
			r.Spent = map[string]schemas.Usage{}
		}
		r.Spent[c.Callee] = r.Spent[c.Callee].Plus(more)
	}
	if c.Role == stored.RoleTurn && !c.Child {
		r.exchanged(c.Callee, int(more.Requests))
	}
}

// overBudget fails a run that has spent more than it may, and reports whether it did so.
func (r *Fold) overBudget() bool {
	switch policy := r.machine.Policy; {
	case !r.live():
		return false
	case policy.BudgetTokens > 0 && r.Usage.Tokens() > policy.BudgetTokens:
		r.fail(errorOf(schemas.KindBudget, "the run has used %d tokens, more than the %d of policy.budget.tokens", r.Usage.Tokens(), policy.BudgetTokens))
	case policy.BudgetCost > 0 && r.Usage.Cost > policy.BudgetCost:
		r.fail(errorOf(schemas.KindBudget, "the run has cost %s, more than the %s of policy.budget.cost",
			codec.FormatCost(r.Usage.Cost), codec.FormatCost(policy.BudgetCost)))
	default:
		return false
	}
	return true
}

// beyond reports whether the run has spent more than a policy allows.
func (r *Run) beyond(policy compiled.Policy) bool {
	return passes(r.Usage, schemas.Budget{Tokens: policy.BudgetTokens, Cost: policy.BudgetCost})
}

func passes(used schemas.Usage, budget schemas.Budget) bool {
	return budget.Tokens > 0 && used.Tokens() > budget.Tokens || budget.Cost > 0 && used.Cost > budget.Cost
}

// hasBudget reports whether a call is a needed one that its caller has bounded.
func hasBudget(c *stored.Call) bool { return c.For != nil && c.For.Budget != schemas.Budget{} }

// needsOverspent reports whether the calls of a suspension have together passed the budget of this one.
func (r *Run) needsOverspent(c *stored.Call) bool {
	if !hasBudget(c) {
		return false
	}
	var used schemas.Usage
	for _, need := range r.callerOf(c).Suspension.Needs {
		if need.Outcome != nil {
			used = used.Plus(need.Outcome.Usage)
		}
	}
	for i := range r.Calls {
		if other := &r.Calls[i]; other.For != nil && other.For.N == c.For.N {
			used = used.Plus(neededUsage(other))
		}
	}
	return passes(used, c.For.Budget)
}

// neededUsage is what a needed call has spent in all its attempts.
func neededUsage(c *stored.Call) schemas.Usage {
	if c.Usage == nil {
		return c.For.Spent
	}
	return c.For.Spent.Plus(*c.Usage)
}

// budgeted reports whether anyone has to be asked before a model request. Undoing is never refused.
func (r *Run) budgeted() bool {
	policy := r.machine.Policy
	return r.live() && (policy.BudgetTokens > 0 || policy.BudgetCost > 0 || r.Parent != nil && r.Parent.Budgeted)
}
