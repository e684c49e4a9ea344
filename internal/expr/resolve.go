package expr

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

var factory = ast.NewExprFactory()

// resolve replaces each read in e with a stand-in of its type. Direct means that only && and || lie
// between e and the root, so that e being true can only help the whole to be true.
func (c *compiler) resolve(e ast.Expr, direct bool) {
	c.resolveOperand(e, direct)
	c.useOpaquely(c.references[e.ID()])
}

// resolveOperand leaves it to the caller to say how an enum that e reads is used.
func (c *compiler) resolveOperand(e ast.Expr, direct bool) {
	c.lowerHeader(e)
	switch e.Kind() {
	case ast.IdentKind:
		if name := e.AsIdent(); !slices.Contains(c.locals, name) {
			c.replace(e, c.variable(name))
		}
	case ast.SelectKind:
		if s := e.AsSelect(); !c.resolveMember(e, s.Operand(), s.FieldName(), s.IsTestOnly()) {
			c.operations++
			c.resolve(s.Operand(), false)
		}
	case ast.CallKind:
		c.operations++
		c.resolveCall(e, direct)
	case ast.ListKind:
		if e.AsList().Size() == 0 {
			c.operations++ // each brings a type variable
		}
		for _, item := range e.AsList().Elements() {
			c.resolveItem(item)
		}
	case ast.MapKind:
		c.resolveMap(e)
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		c.resolve(loop.IterRange(), false)
		c.resolve(loop.AccuInit(), false)
		c.locals = append(c.locals, loop.AccuVar(), loop.IterVar())
		c.resolve(loop.LoopCondition(), false)
		c.resolve(loop.LoopStep(), false)
		c.resolve(loop.Result(), false)
		c.locals = c.locals[:len(c.locals)-2]
	case ast.StructKind:
		c.reportAt(e, "CEL's messages cannot be built here: write a map, such as {'key': 1}")
		c.mask(e)
	}
}

func (c *compiler) replace(e ast.Expr, r *reference) {
	if r != nil {
		c.references[e.ID()] = r
		e.SetKindCase(factory.NewIdent(e.ID(), standIn(r.typ)))
	}
}

// mask makes a reported mistake fit anywhere, so that checking can go on to the others.
func (c *compiler) mask(e ast.Expr) { c.replace(e, scopeVariable("data", types.DynType)) }

func (c *compiler) useOpaquely(r *reference) {
	if r != nil && r.field != nil && r.field.Type == schemas.TypeEnum {
		c.reads.Opaque = append(c.reads.Opaque, r.field.Name)
	}
}

// resolveMember reports whether e selects from context, visits, error, run or undo.
func (c *compiler) resolveMember(e, operand ast.Expr, name string, test bool) bool {
	n := c.members(operand.AsIdent())
	if n == nil || slices.Contains(c.locals, n.root) {
		return false
	}
	if !n.has[name] && !n.open {
		c.reportAt(operand, "%s", c.unknown(n, name))
		c.mask(e)
		return true
	}
	r := c.member(n, name)
	if test {
		c.useOpaquely(r)
		r = r.presence()
	}
	c.replace(e, r)
	return true
}

func (c *compiler) resolveCall(e ast.Expr, direct bool) {
	call := e.AsCall()
	function, args := call.FunctionName(), call.Args()
	switch function {
	case operators.Index:
		if name, ok := textOf(args[1]); ok && c.resolveMember(e, args[0], name, false) {
			return
		}
	case operators.In:
		if name, ok := textOf(args[0]); ok && c.resolveMember(e, args[1], name, true) {
			return
		}
		c.resolveOperand(args[0], false)
		c.resolve(args[1], false)
		c.compare(args[0], args[1].AsList().Elements(), true, direct)
		return
	case operators.Equals, operators.NotEquals:
		c.resolveOperand(args[0], false)
		c.resolveOperand(args[1], false)
		c.compare(args[0], args[1:], function == operators.Equals, direct)
		c.compare(args[1], args[:1], function == operators.Equals, direct)
		return
	case "split":
		if !call.IsMemberFunction() {
			e.SetKindCase(factory.NewCall(e.ID(), splitFunction, args...))
		}
	}
	if call.IsMemberFunction() {
		c.resolve(call.Target(), false)
	}
	for _, arg := range args {
		c.resolve(arg, direct && (function == operators.LogicalAnd || function == operators.LogicalOr))
	}
}

// compare checks the literals that e is compared with, if e has a fixed set of values.
func (c *compiler) compare(e ast.Expr, others []ast.Expr, equal, direct bool) {
	r := c.references[e.ID()]
	known := equal && direct && len(others) > 0
	for _, other := range others {
		text, literal := textOf(other)
		known = known && literal
		quoted, _ := textOf(e)
		switch {
		case literal && strings.HasPrefix(quoted, "{{") && strings.HasSuffix(quoted, "}}"):
			c.reportAt(e, "{{ }} is not expanded inside an expression: drop the quotes and the braces")
		case r == nil || text == "": // an absent enum reads as ""
		case r.path == "error.kind":
			c.checkValue(other, r, text, errorKinds())
		case r.field != nil && r.field.Type == schemas.TypeEnum:
			c.checkValue(other, r, text, r.field.Values)
			if equal {
				c.reads.addEnum(r.field.Name, text)
			}
		}
	}
	if !known {
		c.useOpaquely(r)
	}
}

func (c *compiler) checkValue(at ast.Expr, r *reference, value string, values []string) {
	if slices.Contains(values, value) {
		return
	}
	if near := c.nearest(value, values); near != "" {
		c.reportAt(at, "%s is never %q: did you mean %q?", r.path, codec.Cut(value, maxShown), near)
		return
	}
	c.reportAt(at, "%s is never %q: it is one of %s", r.path, codec.Cut(value, maxShown), some(values))
}

func errorKinds() (kinds []string) {
	for _, kind := range spec.ErrorKinds() {
		kinds = append(kinds, string(kind))
	}
	return kinds
}

func textOf(e ast.Expr) (string, bool) {
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}

// resolveMap and resolveItem keep types small. A chain of .map(x, {x: x}) would double the size of its type
// at each link, and the checker would never finish.
func (c *compiler) resolveMap(e ast.Expr) {
	entries := e.AsMap().Entries()
	if len(entries) == 0 {
		e.SetKindCase(factory.NewIdent(e.ID(), standIn(emptyType)))
	}
	for _, entry := range entries {
		key := entry.AsMapEntry().Key()
		c.resolve(key, false)
		if key.Kind() != ast.LiteralKind && c.references[key.ID()] == nil {
			c.forgetType(key)
		}
		c.resolveItem(entry.AsMapEntry().Value())
	}
}

func (c *compiler) resolveItem(e ast.Expr) {
	c.resolve(e, false)
	if e.Kind() == ast.ListKind || e.Kind() == ast.MapKind {
		c.forgetType(e)
	}
}

// forgetType turns e into dyn(e).
func (c *compiler) forgetType(e ast.Expr) {
	c.lastID++
	c.operations++
	inner := factory.NewUnspecifiedExpr(c.lastID)
	inner.SetKindCase(e)
	if at, ok := c.tree.SourceInfo().GetOffsetRange(e.ID()); ok {
		c.tree.SourceInfo().SetOffsetRange(inner.ID(), at)
	}
	if r := c.references[e.ID()]; r != nil {
		c.references[inner.ID()] = r
		delete(c.references, e.ID())
	}
	e.SetKindCase(factory.NewCall(e.ID(), overloads.TypeConvertDyn, inner))
}
