package expr

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Template is text with expressions in {{ }}.
type Template struct {
	source string
	texts  []string // before, between and after exprs
	exprs  []*Expr
	tree   *Tree // in place of texts, for a value that is written as JSON
}

// JSON returns the template whose text is the tree's value as JSON.
func (t *Tree) JSON() *Template {
	return &Template{source: codec.JSON(t.source), exprs: t.exprs, tree: t}
}

// Template compiles a template. To give a literal {{, it holds {{ '{{' }}.
func (e *Env) Template(source string, extra Extra) (*Template, []Problem) {
	t := &Template{source: source}
	var problems []Problem
	for rest := source; ; {
		text, inner, found := strings.Cut(rest, "{{")
		t.texts = append(t.texts, text)
		if !found {
			break
		}
		start, end := len(source)-len(inner), closingBraces(inner)
		if end < 0 {
			return nil, append(problems, Problem{Offset: start - 2, Message: unclosed(inner)})
		}
		x, mistakes := e.compile(inner[:end], extra)
		for _, p := range mistakes {
			problems = append(problems, Problem{Offset: start + p.Offset, Message: p.Message})
		}
		t.exprs, rest = append(t.exprs, x), inner[end+2:]
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return t, nil
}

func unclosed(inner string) string {
	if strings.Contains(inner, "}}") {
		return "this {{ is not closed, because a quote or a { after it is still open; for a literal {{, write {{ '{{' }}"
	}
	return "this {{ is not closed: add }}, or for a literal {{, write {{ '{{' }}"
}

// String returns the source.
func (t *Template) String() string { return t.source }

// Reads returns what the template may read.
func (t *Template) Reads() Reads { return mergeReads(t.exprs) }

// Literal returns the text of a template that has no {{ }}.
func (t *Template) Literal() (string, bool) {
	if len(t.exprs) > 0 {
		return "", false
	}
	return t.source, true
}

// Around returns the text that stands outside a template's {{ }}, joined.
func (t *Template) Around() string { return strings.Join(t.texts, "") }

// only returns the expression of a template that is exactly one {{ }}, or else nil.
func (t *Template) only() *Expr {
	if t.tree == nil && len(t.exprs) == 1 && t.texts[0] == "" && t.texts[1] == "" {
		return t.exprs[0]
	}
	return nil
}

// Sole returns "input", "output" or "context.F" if the template is exactly that one {{ }}, and else "".
// F is the field's name as it is declared, without backquotes.
func (t *Template) Sole() string {
	switch x := t.only(); {
	case x == nil || x.sole == nil:
	case x.sole.field != nil:
		return "context." + x.sole.field.Name
	case x.sole.path == "input", x.sole.path == "output":
		return x.sole.path
	}
	return ""
}

// Text expands the template, to at most [schemas.MaxValueBytes].
func (t *Template) Text(s Scope) (text string, err error) {
	if literal, ok := t.Literal(); ok {
		return literal, nil
	}
	ev := begin(s)
	defer ev.end(&err)
	if t.tree == nil {
		return ev.expand(t), nil
	}
	text = codec.JSON(ev.build(t.tree, 0, true))
	ev.spendOnText(1, len(text), 0)
	return text, nil
}

func (ev *evaluation) expand(t *Template) string {
	pieces := make([]string, 0, 8)
	for i, text := range t.texts {
		ev.grow(len(text))
		if text != "" {
			pieces = append(pieces, text)
		}
		if i < len(t.exprs) {
			before := ev.size
			text = ev.text(ev.result(t.exprs[i], 0))
			ev.size = before // the value counts once, as text
			ev.grow(len(text))
			pieces = append(pieces, text)
		}
	}
	return strings.Join(pieces, "")
}

// result gives the plain value of a {{ }} that lies depth levels down in a value. At the top it may give a blob.
func (ev *evaluation) result(x *Expr, depth int) any {
	ev.current = x
	if x.sole != nil {
		held := ev.read(x.sole).whole()
		if _, isTime := held.(time.Time); held == nil || depth == 0 && !isTime {
			return held
		}
	}
	v := ev.evaluate(x)
	if b, ok := v.(*blob); ok && depth == 0 {
		return b.held
	}
	return ev.plain(v, depth)
}

func (ev *evaluation) text(v any) string {
	b, ok := v.(schemas.Blob)
	if !ok {
		return codec.Text(v)
	}
	if ev.size+b.Size > schemas.MaxValueBytes {
		abort(fmt.Errorf("a blob of %d bytes does not fit in a text: %w", b.Size, schemas.ErrValueTooLarge))
	}
	content, err := ev.scope.Content(b)
	if err != nil {
		abort(err)
	}
	if !utf8.ValidString(content) {
		abort(codec.ErrNotText)
	}
	return content
}
