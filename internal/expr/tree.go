package expr

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Tree is a plain value with templates at any depth, in the keys of its maps too.
type Tree struct {
	source any
	exprs  []*Expr // all within it; without any, the value is the source

	template *Template   // of a string
	keys     []*Template // of a map, in order
	items    []*Tree     // of a list, or the values of a map
}

// Tree compiles a plain value. A problem's offset is into the string that has it, and its message says
// where in the value that string is.
func (e *Env) Tree(plain any, extra Extra) (*Tree, []Problem) {
	b := treeBuilder{env: e, extra: extra}
	t := b.build(plain)
	if len(b.problems) == 0 {
		return t, nil
	}
	return nil, b.problems
}

type treeBuilder struct {
	env      *Env
	extra    Extra
	path     []any // keys and indexes
	problems []Problem
}

func (b *treeBuilder) build(v any) *Tree {
	t := &Tree{source: v}
	switch v := v.(type) {
	case string:
		t.template = b.template(t, v)
	case []any:
		for i, item := range v {
			b.add(t, i, item)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			t.keys = append(t.keys, b.template(t, key))
			b.add(t, key, v[key])
		}
	}
	if len(t.exprs) == 0 {
		return &Tree{source: v}
	}
	return t
}

func (b *treeBuilder) add(t *Tree, at, v any) {
	b.path = append(b.path, at)
	item := b.build(v)
	b.path = b.path[:len(b.path)-1]
	t.items, t.exprs = append(t.items, item), append(t.exprs, item.exprs...)
}

func (b *treeBuilder) template(t *Tree, source string) *Template {
	template, problems := b.env.Template(source, b.extra)
	for _, p := range problems {
		if len(b.path) > 0 {
			p.Message += " (in " + b.where() + ")"
		}
		b.problems = append(b.problems, p)
	}
	if template != nil {
		t.exprs = append(t.exprs, template.exprs...)
	}
	return template
}

func (b *treeBuilder) where() string {
	var path strings.Builder
	for _, at := range b.path {
		if key, ok := at.(string); ok {
			path.WriteString("." + codec.Cut(key, maxShown))
		} else {
			fmt.Fprintf(&path, "[%d]", at)
		}
	}
	return oneLine(strings.TrimPrefix(path.String(), "."), maxQuoted)
}

// Reads returns what the tree may read.
func (t *Tree) Reads() Reads { return mergeReads(t.exprs) }

// Literal returns the value of a tree that has no {{ }} at any depth.
func (t *Tree) Literal() (any, bool) {
	if len(t.exprs) > 0 {
		return nil, false
	}
	return t.source, true
}

// Sole is [Template.Sole] for a tree that is one string.
func (t *Tree) Sole() string {
	if t.template == nil {
		return ""
	}
	return t.template.Sole()
}

// Type returns the type of the tree's value, where that is known before it runs. An enum reads as a string.
func (t *Tree) Type() (schemas.Type, bool) {
	kind := toCEL(t.source).Type().(*types.Type).Kind()
	if t.template != nil && t.template.only() != nil {
		kind = t.template.only().typ.Kind()
	}
	typ, known := valueTypes[kind]
	return typ, known
}

var valueTypes = map[types.Kind]schemas.Type{
	types.StringKind: schemas.TypeString, types.BytesKind: schemas.TypeString,
	types.TimestampKind: schemas.TypeString, types.DurationKind: schemas.TypeString,
	types.BoolKind: schemas.TypeBool, types.IntKind: schemas.TypeInt, types.UintKind: schemas.TypeInt,
	types.DoubleKind: schemas.TypeNumber, types.ListKind: schemas.TypeList, types.MapKind: schemas.TypeMap,
	types.StructKind: schemas.TypeBlob,
}

// Value gives a plain value, or a [schemas.Blob] if the tree is exactly one blob; deeper down, a blob is
// {ref, size}. A string that is exactly one {{ }} keeps its type, and is nil for an absent field. Timestamps
// and durations become text. The result may share memory with the tree and the scope's values.
func (t *Tree) Value(s Scope) (v any, err error) {
	if literal, ok := t.Literal(); ok {
		return literal, nil
	}
	ev := begin(s)
	defer ev.end(&err)
	return ev.build(t, 0, false), nil
}

// build gives a blob's content in place of {ref, size} if the value is to be sent, since a ref means nothing to a service.
func (ev *evaluation) build(t *Tree, depth int, sent bool) any {
	switch {
	case len(t.exprs) == 0:
		return t.source
	case t.template != nil && t.template.only() != nil:
		x := t.template.only()
		if !sent || x.typ.Kind() != types.StructKind {
			return ev.result(x, depth)
		}
		held := ev.result(x, 0)
		if held == nil {
			return nil
		}
		content := ev.text(held)
		ev.grow(len(content))
		return content
	case t.template != nil:
		return ev.expand(t.template)
	case t.keys == nil:
		list := make([]any, len(t.items))
		for i, item := range t.items {
			list[i] = ev.build(item, depth+1, sent)
		}
		return list
	}
	entries := make(map[string]any, len(t.items))
	for i, item := range t.items {
		ev.put(entries, ev.expand(t.keys[i]), ev.build(item, depth+1, sent))
	}
	return entries
}
