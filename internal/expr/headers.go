package expr

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// lowerHeader puts in lower case the name of a header that e reads or tests. Senders and proxies spell names as they like.
func (c *compiler) lowerHeader(e ast.Expr) {
	const headers = "headers"
	if !c.knows(headers) || slices.Contains(c.locals, headers) {
		return
	}
	var of, name ast.Expr
	switch call, s := e.AsCall(), e.AsSelect(); {
	case e.Kind() == ast.SelectKind && s.Operand().AsIdent() == headers:
		lowered := factory.NewSelect
		if s.IsTestOnly() {
			lowered = factory.NewPresenceTest
		}
		e.SetKindCase(lowered(e.ID(), s.Operand(), strings.ToLower(s.FieldName())))
		return
	case call.FunctionName() == operators.Index:
		of, name = call.Args()[0], call.Args()[1]
	case call.FunctionName() == operators.In:
		name, of = call.Args()[0], call.Args()[1]
	default:
		return
	}
	if text, isText := textOf(name); isText && of.AsIdent() == headers {
		name.SetKindCase(factory.NewLiteral(name.ID(), types.String(strings.ToLower(text))))
	}
}
