package machine

import (
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/spec"
)

// expressions compiles the CEL and templates of one definition. Each method takes the address of
// the text, and returns nil if it was not written or has a fault.
type expressions struct {
	*unit
	env       *expr.Env
	visits    map[string]bool
	allVisits bool
}

func (x *expressions) condition(at *string, extra expr.Extra) *expr.Expr {
	return compileText(x, at, extra, x.env.Condition)
}

func (x *expressions) list(at *string) *expr.Expr { return compileText(x, at, 0, x.env.List) }

func (x *expressions) template(at *string, extra expr.Extra) *expr.Template {
	return compileText(x, at, extra, x.env.Template)
}

// input compiles what a call is sent.
func (x *expressions) input(at *spec.Input, extra expr.Extra) *expr.Template {
	if text, isText := (*at).(string); isText {
		x.Alias(&text, at)
		return x.template(&text, extra)
	}
	if *at == nil {
		return nil
	}
	value := any(*at)
	x.Alias(&value, at)
	if tree := x.tree(&value, nil, extra); tree != nil {
		return tree.JSON()
	}
	return nil
}

type reader interface{ Reads() expr.Reads }

func compileText[T reader](x *expressions, at *string, extra expr.Extra, compile func(string, expr.Extra) (T, []expr.Problem)) (none T) {
	if at == nil || !x.Has(at) || x.Bad(at) {
		return none
	}
	compiled, problems := compile(*at, extra)
	if !x.accept(at, compiled, problems) {
		return none
	}
	return compiled
}

// tree compiles a value that may hold templates. Field, if it is known, is where the value goes.
func (x *expressions) tree(at *any, field *compiled.Field, extra expr.Extra) *expr.Tree {
	value, ok := x.literal(at, field)
	if !ok {
		return nil
	}
	tree, problems := x.env.Tree(value, extra)
	if !x.accept(at, tree, problems) {
		return nil
	}
	return tree
}

func (x *expressions) accept(at any, compiled reader, problems []expr.Problem) bool {
	for _, p := range problems {
		x.Errorf(decode.Within{Of: at, Offset: p.Offset}, "%s", p.Message)
	}
	if len(problems) > 0 {
		return false
	}
	reads := compiled.Reads()
	x.allVisits = x.allVisits || reads.AllVisits
	for _, state := range reads.Visits {
		if x.visits == nil {
			x.visits = map[string]bool{}
		}
		x.visits[state] = true
	}
	return true
}

func (x *expressions) readsVisits(state string) bool { return x.allVisits || x.visits[state] }

// literal returns the plain form of a value. For a field that holds text it first makes a scalar the
// text that was written, in the definition too, so that 1.10 is not stored as 1.1.
func (u *unit) literal(at *any, field *compiled.Field) (any, bool) {
	if u.Damaged(at) {
		return nil, false
	}
	if text, isScalar := u.Written(at); isScalar && field != nil && decode.AsTyped(field.Type) {
		*at = text
	}
	value, err := codec.Plain(*at)
	return value, u.check(at, err)
}

func isTemplate(text string) bool { return strings.Contains(text, "{{") }
