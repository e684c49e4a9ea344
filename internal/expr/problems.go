package expr

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"github.com/stagebell/stagebell/internal/codec"
)

// How many bytes of a source, and of a value, a message holds.
const (
	maxQuoted = 200
	maxShown  = 80
)

// oneLine cuts text, and makes it safe to print on one line.
func oneLine(text string, limit int) string {
	blank := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(codec.Cut(text, limit), "?"), blank), " ")
}

// foreign holds what people bring from other languages, and what CEL has for it.
var foreign = map[string]string{
	"and": "&&", "or": "||", "not": "!", "AND": "&&", "OR": "||", "NOT": "!", "None": "null", "nil": "null",
	"len": "size", "length": "size", "str": "string", "toString": "string", "float": "double", "number": "double",
	"lower": "lowerAscii", "toLowerCase": "lowerAscii", "upper": "upperAscii", "toUpperCase": "upperAscii",
	"strip": "trim", "includes": "contains", "any": "exists", "some": "exists", "every": "all", "range": "lists.range",
	"min": "math.least", "max": "math.greatest", "abs": "math.abs", "round": "math.round", "floor": "math.floor",
	"ceil": "math.ceil",
}

func (c *compiler) reportSyntax(err *common.Error) {
	at, _ := common.NewTextSource(c.source).LocationOffset(err.Location)
	offset := byteOffset(c.source, int(at))
	for i, comment := range code(c.source) {
		if !comment && strings.HasPrefix(c.source[i:], "{{") {
			c.report(i, "this is an expression already: drop the {{ }} and keep what is between them")
			return
		}
	}
	for i, word := range words(c.source) {
		if instead := foreign[word]; instead != "" && !isWordByte(instead[0]) {
			c.report(i, "CEL has no %q: write %s", word, instead)
			return
		}
	}
	rest, message := c.source[offset:], strings.TrimPrefix(err.Message, "Syntax error: ")
	starts := func(set string) bool { return strings.IndexAny(rest, set) == 0 }
	switch {
	case strings.Contains(message, "recursion"):
		message = fmt.Sprintf("the expression nests or chains more than the limit of %d operations: split it up", maxNesting)
	case strings.HasPrefix(message, "invalid argument to has()"):
		message = "has() takes a field, as in has(context.name) or has(data.name); for any other key, write 'key' in data"
	case !strings.HasPrefix(err.Message, "Syntax error: "):
	case strings.TrimSpace(rest) == "":
		message = "the expression ends too soon: a value or a closing bracket is missing"
	case starts("="):
		message = "write == to compare"
	case starts("&|"):
		message = "write && for and, and || for or; CEL has no filters"
	case starts("‘’“”"):
		message = `a string needs straight quotes: ' or "`
	case starts(`'"`) && strings.HasPrefix(message, "token recognition"):
		message = `this string is not closed, or has an escape that CEL does not know: for a pattern, write r'\d+'`
	default:
		message = fmt.Sprintf("unexpected %+q: an operator, a comma, a bracket or a value may be missing before it",
			codec.Cut(rest[:max(span(rest, isWordByte), byteOffset(rest, 1))], maxShown))
	}
	c.report(offset, "%s", message)
}

// reportTypes puts the checker's errors in a user's terms.
func (c *compiler) reportTypes(errs []*common.Error) {
	nodes, parents := c.nodes()
	for _, err := range errs {
		e := nodes[err.ExprID]
		if e == nil {
			c.report(0, "%s", oneLine(err.Message, maxQuoted))
		} else if message := c.translate(e, parents[e.ID()], err.Message); message != "" {
			c.reportAt(e, "%s", message)
		}
	}
}

// nodes returns the tree's nodes, and for an operand its call or selection, by id.
func (c *compiler) nodes() (nodes, parents map[int64]ast.Expr) {
	nodes, parents = map[int64]ast.Expr{}, map[int64]ast.Expr{}
	ast.PostOrderVisit(c.tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		nodes[e.ID()] = e
		for _, operand := range operands(e) {
			parents[operand.ID()] = e
		}
	}))
	return nodes, parents
}

// operands returns what a call or a selection works on, its receiver first.
func operands(e ast.Expr) []ast.Expr {
	switch {
	case e == nil:
		return nil
	case e.Kind() == ast.SelectKind:
		return []ast.Expr{e.AsSelect().Operand()}
	case e.AsCall().IsMemberFunction():
		return append([]ast.Expr{e.AsCall().Target()}, e.AsCall().Args()...)
	}
	return e.AsCall().Args()
}

var namespaces = []string{"math", "lists", "strings"}

// translate returns "" for an error that another one explains.
func (c *compiler) translate(e, parent ast.Expr, message string) string {
	quoted := strings.Split(message, "'")
	is := func(prefix string) bool { return strings.HasPrefix(message, prefix) }
	if function, typs, isMismatch := refusedCall(message); isMismatch {
		return mismatch(function, typs)
	}
	switch {
	case is("undeclared reference") && e.Kind() == ast.CallKind:
		return c.unknownFunction(e.AsCall())
	case is("undeclared reference") && slices.Contains(namespaces, e.AsIdent()) && parent != nil &&
		parent.Kind() == ast.CallKind && parent.AsCall().IsMemberFunction() && !slices.Contains(celLibrary().functions, parent.AsCall().FunctionName()):
		return ""
	case is("undeclared reference"):
		return c.unknownVariable(e.AsIdent(), parent)
	case is("undefined field"):
		return fmt.Sprintf("a blob has no field %q: it has ref, size, name and mediaType", quoted[1])
	case is("expected type"):
		return fmt.Sprintf("%s is needed here, but this is %s", describe(quoted[1]), describe(quoted[3]))
	case is("expression of type"):
		return fmt.Sprintf("only a list or a map has items to go through, but this is %s", describe(quoted[1]))
	case is("type '") && e.Kind() == ast.SelectKind:
		return noFields(describe(quoted[1]), e.AsSelect().FieldName())
	}
	return oneLine(message, maxQuoted)
}

func noFields(kind, field string) string {
	message := fmt.Sprintf("%s has no field %q", kind, codec.Cut(field, maxShown))
	if field == "size" || foreign[field] == "size" {
		return message + ": write size(…)"
	}
	return message
}

func (c *compiler) unknownFunction(call ast.CallExpr) string {
	name := call.FunctionName()
	near := foreign[name]
	if call.IsMemberFunction() && slices.Contains(namespaces, call.Target().AsIdent()) {
		name = call.Target().AsIdent() + "." + name
	}
	if near == "" {
		near = Nearest(name, celLibrary().functions)
	}
	switch near {
	case "":
		return fmt.Sprintf("there is no function %q", name)
	case name: // a macro, called with the wrong arguments
		return fmt.Sprintf("%s is not called like this: the forms are has(context.name) and list.filter(x, x > 1)", name)
	}
	return fmt.Sprintf("there is no function %q: did you mean %s?", name, near)
}

func (c *compiler) unknownVariable(name string, parent ast.Expr) string {
	if n := c.members(name); n != nil {
		example := "name"
		if len(n.list) > 0 {
			example = n.list[0]
		}
		return fmt.Sprintf("%s is read one field at a time, by a fixed name, as in %s", name, n.spell(example))
	}
	message := fmt.Sprintf("there is no variable %q", codec.Cut(name, maxShown))
	if v, ok := variables[name]; ok {
		switch c.extra & v.lacks {
		case Start:
			message = name + " does not exist yet, since this is worked out at the start: read input, context or run"
		case Message:
			return name + " belongs to a run, and a trigger reads only message, headers and now"
		case Arguments:
			return name + " belongs to a run, and needs_approval reads only arguments, tool and now"
		case Undo:
			message = name + " is not kept for an undo: read output, undo.input, or a field that the state has stored"
		default:
			message = fmt.Sprintf("%s exists only in %s", name, v.where)
		}
		if !c.fields.has[name] {
			return message
		}
	}
	if c.fields.has[name] {
		return message + ": did you mean " + c.fields.spell(name) + "?"
	}
	if parent != nil && parent.Kind() == ast.SelectKind && c.fields.has[parent.AsSelect().FieldName()] {
		return message + ": did you mean " + c.fields.spell(parent.AsSelect().FieldName()) + "?"
	}
	known := slices.DeleteFunc(slices.Sorted(maps.Keys(variables)), func(v string) bool { return !c.knows(v) })
	if near := Nearest(name, append([]string{"true", "false", "null"}, known...)); near != "" {
		return message + ": did you mean " + near + "?"
	}
	if parent != nil && slices.Contains([]string{operators.Equals, operators.NotEquals}, parent.AsCall().FunctionName()) &&
		operands(parent)[1].AsIdent() == name {
		return fmt.Sprintf("%s: if it is text, quote it: '%s'", message, codec.Cut(name, maxShown))
	}
	if near := c.nearest(name, c.fields.list); near != "" {
		return message + ": did you mean " + c.fields.spell(near) + "?"
	}
	return message + ": there are " + some(known)
}

// refusedCall reads the checker's message that a function does not take operands of some types.
func refusedCall(message string) (function string, typs []string, ok bool) {
	if !strings.HasPrefix(message, "found no matching overload") {
		return "", nil, false
	}
	quoted := strings.Split(message, "'")
	return quoted[1], signature(quoted[3]), true
}

// signature splits the checker's "string.(int, list(dyn))" into the types of the operands.
func signature(text string) (list []string) {
	if receiver, args, ok := strings.Cut(text, ".("); ok {
		list, text = []string{receiver}, "("+args
	}
	depth, start := 0, 1
	for i, r := range text {
		if depth == 1 && (r == ',' || r == ')') && i > start {
			list, start = append(list, text[start:i]), i+2
		}
		depth += strings.Count(string(r), "(") - strings.Count(string(r), ")")
	}
	return list
}

// describe names a CEL type as the definition language does.
func describe(typ string) string {
	outer, _, _ := strings.Cut(typ, "(")
	outer = outer[strings.LastIndex(outer, ".")+1:]
	switch outer {
	case "int":
		return "an int"
	case "double":
		return "a number"
	case "dyn", "!error!":
		return "a value"
	case "null", "null_type":
		return "null"
	case "bytes":
		return outer
	}
	return "a " + strings.ToLower(outer)
}

// mismatch says that a function does not take operands of these types.
func mismatch(function string, typs []string) string {
	name := strings.NewReplacer("@min", "least", "@max", "greatest", sortByFunction, "sortBy", "@", "").Replace(function) + "()"
	if symbol, _ := operators.FindReverse(function); symbol != "" {
		name = symbol
	}
	switch function {
	case operators.Index:
		name = "[ ]"
	case operators.Conditional:
		name = "? :"
		if typs[0] != "bool" && typs[0] != "dyn" {
			return "a bool is needed before ?, but this is " + describe(typs[0])
		}
		typs = typs[1:]
	case operators.In:
		if item, ok := strings.CutPrefix(typs[1], "list("); ok {
			typs = []string{typs[0], strings.TrimSuffix(item, ")")}
		}
	}
	kinds := make([]string, len(typs))
	for i, typ := range typs {
		kinds[i] = describe(typ)
	}
	if len(kinds) == 0 {
		return name + " needs an argument"
	}
	return fmt.Sprintf("%s does not work on %s%s", name, strings.Join(kinds, " and "), advise(function, kinds))
}

func advise(function string, kinds []string) string {
	has := func(kind string) bool { return slices.Contains(kinds, kind) }
	operator := operators.Precedence(function) > 0 && function != operators.Index
	switch {
	case has("a blob"):
		return ": an expression sees only its .ref, .size, .name and .mediaType, and a {{ }} of its own gives its content"
	case function == splitFunction:
		return ": it takes a string or an int, and a string, as in split(run.id, 'trial')"
	case operator && has("null"):
		return ": has(context.name) tells whether a field is present"
	case function == operators.In && kinds[1] == "a string", function == "contains" && kinds[0] == "a list":
		return ": write text.contains(part) for a string, and item in list for a list"
	case function == operators.Add && has("a string"):
		return ": convert with string(…)"
	case operator && has("a string") && (has("an int") || has("a number")):
		return ": convert the string with int(…) or double(…)"
	case operator && has("a string") && has("a bool"):
		return ": write true and false without quotes"
	case strings.HasPrefix(function, "math.") && has("an int"):
		return ": convert with double(…)"
	case !operator && has("a number"):
		return ": for a whole number, convert with int(…)"
	}
	return ""
}
