package expr

import (
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/stagebell/stagebell/schemas"
)

// A reference is one thing that an expression reads from its scope.
type reference struct {
	path  string // as a user writes it
	typ   *types.Type
	field *schemas.Field // of context.F
	// fetch gives nil for an absent field.
	fetch func(*evaluation) (any, error)
}

// outside are the places that have nothing of a run.
const outside = Message | Arguments

// variables has no type for those that are read only by their members.
var variables = map[string]struct {
	typ   *types.Type
	needs Extra
	where string // the place that needs names
	lacks Extra  // the places without it
}{
	"context":   {lacks: outside},
	"run":       {lacks: outside},
	"input":     {typ: types.StringType, lacks: outside},
	"now":       {typ: types.TimestampType},
	"output":    {typ: types.StringType, lacks: Start | outside},
	"data":      {typ: types.DynType, lacks: Start | Undo | outside},
	"error":     {typ: errorType, lacks: Start | outside},
	"visits":    {typ: visitsType, lacks: Start | outside},
	"item":      {typ: types.DynType, needs: Item, where: "the call of a forEach state"},
	"index":     {typ: types.IntType, needs: Item, where: "the call of a forEach state"},
	"iteration": {typ: types.IntType, needs: Iteration, where: "the call, the until and the ways out of a loop"},
	"text":      {typ: types.StringType, needs: Text, where: "a guardrail's check"},
	"undo":      {needs: Undo, where: "the input of a compensate"},
	"message":   {typ: types.DynType, needs: Message, where: "a trigger"},
	"headers":   {typ: mapType, needs: Message, where: "a trigger"},
	"arguments": {typ: mapType, needs: Arguments, where: "a tool's needs_approval"},
	"tool":      {typ: types.StringType, needs: Arguments, where: "a tool's needs_approval"},
}

// knows reports whether name is a variable that exists here.
func (c *compiler) knows(name string) bool {
	v, ok := variables[name]
	return ok && c.extra&v.needs == v.needs && c.extra&v.lacks == 0
}

// variable returns nil unless name is a variable that can be read as a whole here.
func (c *compiler) variable(name string) *reference {
	switch typ := variables[name].typ; {
	case typ == nil || !c.knows(name):
		return nil
	case name == c.states.root:
		c.reads.AllVisits = true
		return allVisits(c.states.list)
	default:
		return scopeVariable(name, typ)
	}
}

func scopeVariable(name string, typ *types.Type) *reference {
	return &reference{path: name, typ: typ, fetch: func(ev *evaluation) (any, error) { return ev.scope.Var(name) }}
}

func allVisits(states []string) *reference {
	return &reference{path: "visits", typ: visitsType, fetch: func(ev *evaluation) (any, error) {
		counts := make(map[string]any, len(states))
		for _, state := range states {
			counts[state] = ev.scope.Visits(state)
		}
		return counts, nil
	}}
}

// member refers to one of n, and notes the read.
func (c *compiler) member(n *names, name string) *reference {
	r := &reference{path: n.spell(name), typ: types.StringType}
	switch n {
	case &c.fields:
		c.reads.Fields = append(c.reads.Fields, name)
		r.field, r.fetch = c.declared[name], r.fetchField
		if r.field == nil {
			r.field = &schemas.Field{Name: name, Type: schemas.TypeJSON}
		}
		r.typ = fieldTypes[r.field.Type]
		if r.typ == nil {
			r.typ = types.DynType
		}
	case &c.states:
		c.reads.Visits = append(c.reads.Visits, name)
		r.typ, r.fetch = types.IntType, func(ev *evaluation) (any, error) { return ev.scope.Visits(name), nil }
	case errorNames:
		r.fetch = func(ev *evaluation) (any, error) {
			v, err := ev.scope.Var("error")
			parts, _ := v.(map[string]any)
			text, _ := parts[name].(string)
			return text, err
		}
	case runNames, undoNames:
		switch name {
		case "startedAt":
			r.typ = types.TimestampType
		case "finished":
			r.typ = types.BoolType
		}
		return scopeVariable(r.path, r.typ)
	}
	return r
}

func (r *reference) fetchField(ev *evaluation) (any, error) {
	if !ev.scope.Has(r.field.Name) {
		if strict, is := ev.scope.(Strict); is {
			return nil, strict.Absent(r.field.Name)
		}
		return nil, nil
	}
	ev.secret = ev.secret || r.private(ev.scope)
	v, err := ev.scope.Field(r.field.Name)
	if n, whole := v.(int64); whole && r.field.Type == schemas.TypeNumber {
		v = float64(n)
	}
	return v, err
}

func (r *reference) private(s Scope) bool {
	p, ok := s.(Private)
	return ok && r.field != nil && p.Private(r.field.Name)
}

// value is the step that reads r.
func (r *reference) value(ev *evaluation) ref.Val {
	read := ev.read(r)
	if read.value == nil {
		if held := read.whole(); held != nil || r.field == nil {
			read.value = toCEL(held)
		} else {
			read.value = r.absent()
		}
	}
	return read.value
}

func (r *reference) absent() ref.Val {
	switch r.typ {
	case types.StringType:
		return types.String("")
	case listType:
		return toCEL([]any{})
	case mapType:
		return toCEL(map[string]any{})
	}
	return types.WrapErr(fmt.Errorf("%s is absent: test it with has(%[1]s) first, or give it a default", r.path))
}

// presence refers to has(r): whether a field is present, a state was visited, or a text is not empty.
func (r *reference) presence() *reference {
	return &reference{path: "has(" + r.path + ")", typ: types.BoolType, fetch: func(ev *evaluation) (any, error) {
		if r.field != nil {
			return ev.scope.Has(r.field.Name), nil
		}
		v, err := r.fetch(ev)
		return v != int64(0) && v != "", err
	}}
}
