// Package guard applies guardrails.
package guard

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/schemas"
)

const mask = "[redacted]"

// Rules are the guardrails of one direction, in order. Their errors are of the kind guardrail, and
// repeat neither the text nor the rule, since either may be the secret.
type Rules []rule

type rule struct {
	name         string
	deny, redact *regexp.Regexp
	check        *expr.Expr
}

// New compiles the rules of a direction, which is "input" or "output".
func New(direction string, specs []schemas.Guardrail) (rules Rules, err error) {
	for i, spec := range specs {
		r := rule{name: fmt.Sprintf("guardrails.%s[%d]", direction, i)}
		switch {
		case spec.Deny != "":
			r.deny, err = regexp.Compile(spec.Deny)
		case spec.Redact != "":
			r.redact, err = regexp.Compile(spec.Redact)
		default:
			var problems []expr.Problem
			if r.check, problems = expr.NewEnv(expr.Declarations{}).Condition(spec.Check, expr.Text); len(problems) > 0 {
				err = errors.New(problems[0].Message)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

// Apply returns a plain value as the rules leave it. Patterns are matched against each string, key
// and number in it, where no JSON escape can hide one. A check reads what text makes of the whole, and
// is skipped if text is nil. What names the value in an error.
func (rules Rules) Apply(what string, v any, text func(any) string) (any, error) {
	for _, r := range rules {
		var fault string
		switch {
		case r.deny != nil:
			denied := r.deny.MatchString(codec.Text(v))
			rewrite(v, func(s string) string {
				denied = denied || r.deny.MatchString(s)
				return s
			})
			if denied {
				fault = "matches the deny pattern of"
			}
		case r.redact != nil:
			v = rewrite(v, r.hide)
		case text != nil:
			if holds, err := r.check.Bool(scope(text(v))); err != nil {
				fault = "cannot be judged by the check of"
			} else if !holds {
				fault = "fails the check of"
			}
		}
		if fault != "" {
			return nil, &schemas.Error{Kind: schemas.KindGuardrail, Message: what + " " + fault + " " + r.name}
		}
	}
	return v, nil
}

// Text applies every rule to a text.
func (rules Rules) Text(what, text string) (string, error) {
	v, err := rules.Apply(what, text, codec.Text)
	return codec.Text(v), err
}

// Filter applies only the patterns, for a text that is no input or answer in its own right.
func (rules Rules) Filter(what, text string) (string, error) {
	v, err := rules.Apply(what, text, nil)
	return codec.Text(v), err
}

func (r rule) hide(text string) string {
	return r.redact.ReplaceAllStringFunc(text, func(match string) string {
		if match == "" { // as of \d*, between any two letters
			return ""
		}
		return mask
	})
}

func rewrite(v any, f func(string) string) any {
	switch v := v.(type) {
	case string:
		return f(v)
	case int64, float64:
		digits := schemas.JSON(v)
		if changed := f(digits); changed != digits {
			return changed
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = rewrite(item, f)
		}
		return list
	case map[string]any:
		entries, repeats := make(map[string]any, len(v)), 1
		for _, key := range slices.Sorted(maps.Keys(v)) {
			name := f(key)
			if _, taken := entries[name]; taken { // two keys that are masked alike keep their values
				repeats++
				name = fmt.Sprintf("%s %d", name, repeats)
			}
			entries[name] = rewrite(v[key], f)
		}
		return entries
	}
	return v
}

// scope gives an expression its text, and nothing of a run.
type scope string

var errOnlyText = errors.New("a guardrail's check can read only text")

func (scope) Has(string) bool                      { return false }
func (scope) Field(string) (any, error)            { return nil, errOnlyText }
func (scope) Visits(string) int64                  { return 0 }
func (scope) Content(schemas.Blob) (string, error) { return "", errOnlyText }

func (s scope) Var(name string) (any, error) {
	if name != "text" {
		return nil, errOnlyText
	}
	return string(s), nil
}
