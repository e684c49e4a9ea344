package machine

import (
	"cmp"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/spec"
)

// policy compiles the keys that need no expressions.
func (u *unit) policy(decl *spec.PolicySpec) compiled.Policy {
	u.budget(&decl.Budget)
	written, isGiven := u.Scalar(&decl.Retention)
	if isGiven && !u.Bad(&decl.Retention) && decl.Retention == 0 && written != "forever" {
		u.refuse(&decl.Retention, "a retention of zero would keep runs for ever: write forever, or 1s to be rid of them at once")
	}
	p := compiled.Policy{
		MaxExchangesPerStage:         cmp.Or(decl.MaxExchangesPerStage, compiled.DefaultPolicy.MaxExchangesPerStage),
		MaxExchangesPerAgentPerStage: cmp.Or(decl.MaxExchangesPerAgentPerStage, compiled.DefaultPolicy.MaxExchangesPerAgentPerStage),
		CheckpointEvery:              cmp.Or(decl.CheckpointEvery, compiled.DefaultPolicy.CheckpointEvery),
		MaxVisits:                    compiled.DefaultPolicy.MaxVisits,
		BudgetTokens:                 decl.Budget.Tokens,
		BudgetCost:                   decl.Budget.Cost,
		Timeout:                      time.Duration(decl.Timeout),
		Retention:                    time.Duration(decl.Retention),
		Priority:                     decl.Priority,
		Hold:                         decl.OnFailure == spec.OnFailureHold,
		NeverHold:                    decl.OnFailure == spec.OnFailureUndo,
	}
	if decl.MaxVisits != nil {
		p.MaxVisits = *decl.MaxVisits
	}
	return p
}

var busyWords = map[string]compiled.Busy{"queue": compiled.BusyQueue, "reject": compiled.BusyReject, "replace": compiled.BusyReplace}

// turns compiles the keys of a policy that say whose turn a run waits in.
func (c *compiler) turns(decl *spec.PolicySpec) {
	c.m.Policy.Share = c.atStart(&decl.Share, "share")
	switch limit := decl.Concurrency; {
	case limit != nil:
		c.m.Policy.Concurrency = &compiled.Concurrency{
			Key: c.atStart(&limit.Key, "key"), Max: cmp.Or(limit.Max, 1), Busy: busyWords[limit.Busy], Lend: limit.Lend,
		}
	case c.Has(&decl.Concurrency):
		c.Errorf(&decl.Concurrency, "concurrency has no value: write { max: 1 } for one run at a time, or remove it")
	}
}

// atStart compiles a template that is worked out when a run starts, and that refuses the start if it is blank.
func (c *compiler) atStart(at *string, key string) *expr.Template {
	t := c.template(at, expr.Start)
	if t == nil {
		return nil
	}
	if strings.TrimSpace(*at) == "" {
		c.Errorf(at, "%s is blank, which would refuse every start: give it a value, or remove it", key)
	}
	if text, isLiteral := t.Literal(); isLiteral && (text == "input" || strings.HasPrefix(text, "context.") || strings.HasPrefix(text, "run.")) {
		c.Errorf(at, `%s is a template, so this is the same text for every run: write "{{ %s }}"`, key, text)
	}
	for _, name := range t.Reads().Fields {
		if f := c.m.Field(name); !f.Input && f.Default == nil {
			c.Errorf(at, "%s is worked out at the start, when field %q is always absent: declare it with input: true", key, name)
		}
	}
	return t
}
