package expr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
)

// compiler holds the state of compiling one expression.
type compiler struct {
	*Env
	source   string
	extra    Extra
	tree     *ast.AST
	problems []Problem

	lastID     int64
	operations int
	locals     []string             // the variables of the enclosing comprehensions, outermost first
	references map[int64]*reference // by the id of the node that stands in for the read
	origins    map[int64]origin     // by node
	reads      Reads
	steps      int // planned so far
}

// compile returns an expression or problems, never both.
func (e *Env) compile(source string, extra Extra) (*Expr, []Problem) {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := cacheKey{source, extra}
	done, ok := e.compiled[key]
	if !ok {
		c := &compiler{Env: e, source: source, extra: extra}
		x := c.compile()
		if len(c.problems) == 0 {
			done.expr = x
		}
		slices.SortStableFunc(c.problems, func(a, b Problem) int { return cmp.Compare(a.Offset, b.Offset) })
		done.problems = slices.Compact(c.problems)
		e.compiled[key] = done
	}
	return done.expr, slices.Clone(done.problems)
}

func (c *compiler) compile() *Expr {
	defer func() {
		if r := recover(); r != nil {
			c.report(0, "CEL cannot compile this: %s", oneLine(fmt.Sprint(r), maxQuoted))
		}
	}()
	trimmed := strings.Trim(c.source, " \t\r\n")
	switch r := c.plainRead(trimmed); {
	case r != nil:
		return &Expr{source: c.source, typ: r.typ, shape: c.originOf(r).shape, run: r.value, sole: r, reads: c.reads}
	case trimmed == "":
		c.report(0, "the expression is empty")
	case len(c.source) > maxSourceBytes:
		c.report(0, "the expression is longer than the limit of %d bytes", maxSourceBytes)
	case !utf8.ValidString(c.source):
		c.report(0, "the expression is not UTF-8")
	default:
		return c.compileCEL()
	}
	return nil
}

// plainRead recognizes the commonest expressions, such as input and context.F, without CEL.
func (c *compiler) plainRead(source string) *reference {
	if name, ok := strings.CutPrefix(source, "context."); ok && c.knows("context") && c.fields.has[name] && IsIdentifier(name) {
		r := c.member(&c.fields, name)
		c.useOpaquely(r)
		return r
	}
	return c.variable(source)
}

func (c *compiler) compileCEL() *Expr {
	env := celLibrary().env
	parsed, issues := env.Parse(c.maskUnquotedNames())
	if errs := issues.Errors(); len(errs) > 0 {
		c.reportSyntax(errs[0]) // the rest tend to follow from the first
		return nil
	}
	c.tree, c.references = parsed.NativeRep(), map[int64]*reference{}
	c.lastID = ast.MaxID(c.tree)
	c.resolve(c.tree.Expr(), true)
	if c.operations > maxOperations {
		c.problems = nil
		c.report(0, "the expression has more than the limit of %d operations: split it up", maxOperations)
		return nil
	}
	checked, issues := env.Check(parsed)
	for c.admitMixedNumbers(issues.Errors()) {
		checked, issues = env.Check(parsed)
	}
	if errs := issues.Errors(); len(errs) > 0 {
		c.reportTypes(errs)
		return nil
	}
	c.tree, c.origins = checked.NativeRep(), map[int64]origin{}
	root := c.tree.Expr()
	shape := c.trace(root, nil).shape
	return &Expr{source: c.source, typ: c.tree.GetType(root.ID()), shape: shape, run: c.plan(root), sole: c.references[root.ID()], reads: c.reads}
}

// admitMixedNumbers hides the operands' types wherever the checker has refused an int beside a double in an
// operator that takes any one type. CEL lets no further forms of those be declared. It reports whether it
// has changed the tree.
func (c *compiler) admitMixedNumbers(errs []*common.Error) (changed bool) {
	if len(errs) == 0 {
		return false
	}
	nodes, _ := c.nodes()
	for _, err := range errs {
		function, typs, isMismatch := refusedCall(err.Message)
		if !isMismatch || nodes[err.ExprID] == nil {
			continue
		}
		args := operands(nodes[err.ExprID])
		switch function {
		case operators.Conditional:
			typs, args = typs[1:], args[1:]
		case operators.In:
			typs[0] = "list(" + typs[0] + ")"
		case operators.Equals, operators.NotEquals, operators.Add: // of lists
		default:
			continue
		}
		if typs[0] != typs[1] && strings.ReplaceAll(typs[0], "double", "int") == strings.ReplaceAll(typs[1], "double", "int") {
			c.forgetType(args[0])
			c.forgetType(args[1])
			changed = true
		}
	}
	return changed
}

// maxProblems is how many are reported for one expression.
const maxProblems = 50

func (c *compiler) report(offset int, format string, args ...any) {
	if len(c.problems) < maxProblems {
		c.problems = append(c.problems, Problem{Offset: offset, Message: oneLine(fmt.Sprintf(format, args...), 1000)})
	}
}

func (c *compiler) reportAt(e ast.Expr, format string, args ...any) {
	if len(c.problems) < maxProblems {
		at, _ := c.tree.SourceInfo().GetOffsetRange(e.ID())
		c.report(byteOffset(c.source, int(at.Start)), format, args...)
	}
}

// byteOffset converts from CEL's offsets, which count characters.
func byteOffset(source string, characters int) int {
	for i := range source {
		if characters <= 0 {
			return i
		}
		characters--
	}
	return len(source)
}
