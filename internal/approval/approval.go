// Package approval decides, by a tool's needs_approval, which of its calls a person must allow, and gives the schema that
// their arguments must fit. Model agents and `stagebell test` share it.
package approval

import (
	"errors"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/schemas"
)

// Gate is an entry's needs_approval. A nil one lets every call through.
type Gate struct{ condition *expr.Expr }

// New compiles a needs_approval. With no text, the gate is nil.
func New(source string) (*Gate, error) {
	if source == "" {
		return nil, nil
	}
	condition, problems := expr.NewEnv(expr.Declarations{}).Condition(source, expr.Arguments)
	if len(problems) > 0 {
		return nil, errors.New("needs_approval: " + problems[0].Message)
	}
	return &Gate{condition}, nil
}

// Asks reports whether a call needs approval. It does unless the condition is surely false.
func (g *Gate) Asks(tool string, arguments map[string]any) bool {
	if g == nil {
		return false
	}
	holds, err := g.condition.Bool(scope{tool, arguments})
	return holds || err != nil || ambiguous(arguments)
}

// ambiguous reports whether an object has keys that differ only in case. Many programs, those in Go among them, take
// one for the other, and so would read another value than the condition has.
func ambiguous(v any) bool {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			if ambiguous(item) {
				return true
			}
		}
	case map[string]any:
		seen := make(map[string]bool, len(v))
		for key, value := range v {
			if seen[Folded(key)] || ambiguous(value) {
				return true
			}
			seen[Folded(key)] = true
		}
	}
	return false
}

// Folded is the same for keys that differ only in case.
func Folded(key string) string { return strings.ToLower(strings.ToUpper(key)) }

// scope gives a condition its call, and nothing of a run.
type scope struct {
	tool      string
	arguments map[string]any
}

var errNoRun = errors.New("needs_approval reads nothing of a run")

func (scope) Has(string) bool                      { return false }
func (scope) Field(string) (any, error)            { return nil, errNoRun }
func (scope) Visits(string) int64                  { return 0 }
func (scope) Content(schemas.Blob) (string, error) { return "", errNoRun }

func (s scope) Var(name string) (any, error) {
	switch name {
	case "arguments":
		return s.arguments, nil
	case "tool":
		return s.tool, nil
	case "now":
		return time.Now(), nil
	}
	return nil, errNoRun
}
