package expr

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"

	"github.com/stagebell/stagebell/schemas"
)

// Declarations are what one machine's expressions may read.
type Declarations struct {
	Fields []schemas.Field
	States []string
	Shapes map[string]Shape // of the fields that have one
	// Open is for an expression that is written apart from the machine that it reads. It may name any field, as one of type json.
	Open bool
}

// Extra names the places that have other variables than the usual ones.
type Extra uint8

// The places.
const (
	Item      Extra = 1 << iota // item, index
	Iteration                   // iteration
	Text                        // text, in a guardrail's check
	Undo                        // undo, in a compensation's input, which has no data
	Start                       // nothing of a visit: no output, data, error or visits
	Message                     // message and headers, in a trigger, which has nothing of a run
	Arguments                   // arguments and tool, in needs_approval, which has nothing of a run either
)

// Problem is a mistake in an expression or a template.
type Problem struct {
	Offset  int    // bytes into the source
	Message string // one line: what is wrong, and how to mend it
}

// Scope gives the values: plain ones, a [schemas.Blob] for a blob field, or a [Lazy] list. It is asked
// only for what an expression really reads. Its errors end the evaluation, and come back wrapped.
type Scope interface {
	Has(field string) bool
	// Field is asked only for a present field.
	Field(name string) (any, error)
	// Var is asked for input, output and text (string), data and item (any), index and iteration (int64),
	// error (a map of kind, message, state and code), run.id, run.thread, run.submitter, undo.key and undo.input
	// (string), undo.finished (bool), run.startedAt and now (time.Time), message (any), headers (a map, by names in lower case),
	// arguments (a map) and tool (string).
	Var(name string) (any, error)
	Visits(state string) int64
	Content(schemas.Blob) (string, error)
}

// Lazy is a long list held by reference. Neither size() nor indexing calls All.
type Lazy interface {
	Len() int
	At(i int) (any, error)
	All() ([]any, error)
}

// Private may be implemented by a [Scope] to keep some fields' values out of explanations and errors.
type Private interface{ Private(field string) bool }

// Meter may be implemented by a [Scope] to hear of work before much of it is done. A unit is about a
// nanosecond. Spend may block, and its error ends the evaluation.
type Meter interface{ Spend(units int64) error }

// Env compiles the expressions of one machine. It and all that it returns are safe for concurrent use.
type Env struct {
	fields, states names
	declared       map[string]*schemas.Field
	shapes         map[string]Shape
	item           Shape

	mu       sync.Mutex
	compiled map[cacheKey]compiled
	searches int // for a nearest name
}

type cacheKey struct {
	source string
	extra  Extra
}

type compiled struct {
	expr     *Expr
	problems []Problem
}

// NewEnv is cheap: CEL is set up when the first expression needs it.
func NewEnv(d Declarations) *Env {
	e := &Env{
		fields:   names{root: "context", noun: "field", open: d.Open},
		states:   names{root: "visits", noun: "state"},
		declared: make(map[string]*schemas.Field, len(d.Fields)),
		shapes:   d.Shapes,
		compiled: map[cacheKey]compiled{},
	}
	for _, field := range d.Fields {
		e.fields.add(field.Name)
		e.declared[field.Name] = &field
	}
	for _, state := range d.States {
		e.states.add(state)
	}
	return e
}

// Over returns the environment of a forEach over a list, which may be nil.
func (e *Env) Over(list *Expr) *Env {
	if list == nil || list.shape == nil {
		return e
	}
	return &Env{
		fields: e.fields, states: e.states, declared: e.declared, shapes: e.shapes, item: list.shape.Item(),
		compiled: map[cacheKey]compiled{},
	}
}

// Expr is a compiled expression.
type Expr struct {
	source string
	typ    *types.Type
	shape  Shape
	run    step
	sole   *reference // set if the expression is nothing but one read
	reads  Reads
}

// Condition compiles an expression that gives true or false.
func (e *Env) Condition(source string, extra Extra) (*Expr, []Problem) {
	x, problems := e.compile(source, extra)
	if x == nil || x.gives(types.BoolKind) {
		return x, problems
	}
	advice := "compare it with something"
	if x.sole != nil && x.sole.field != nil {
		advice += ", or test it with has(" + x.sole.path + ")"
	}
	return nil, []Problem{{Message: fmt.Sprintf("a condition must give true or false, but this gives %s: %s",
		describe(x.typ.String()), advice)}}
}

// List compiles an expression that gives a list.
func (e *Env) List(source string, extra Extra) (*Expr, []Problem) {
	x, problems := e.compile(source, extra)
	if x == nil || x.gives(types.ListKind) {
		return x, problems
	}
	advice := "put it in [ ] for a list of one"
	switch x.typ.Kind() {
	case types.StringKind:
		advice = `.split('\n') gives its lines`
	case types.IntKind:
		advice = "lists.range(n) counts from 0"
	case types.MapKind:
		advice = ".map(key, key) gives its keys"
	}
	return nil, []Problem{{Message: fmt.Sprintf("this must give a list, but gives %s: %s", describe(x.typ.String()), advice)}}
}

func (x *Expr) gives(kind types.Kind) bool {
	return x.typ.Kind() == kind || x.typ.Kind() == types.DynKind
}

// String returns the source.
func (x *Expr) String() string { return x.source }

// Reads returns what the expression may read.
func (x *Expr) Reads() Reads { return mergeReads([]*Expr{x}) }

// Bool evaluates a condition.
func (x *Expr) Bool(s Scope) (result bool, err error) {
	ev := begin(s)
	defer ev.end(&err)
	v := ev.evaluate(x)
	b, ok := v.(types.Bool)
	if !ok {
		abort(fmt.Errorf("it gives %s, not true or false", kindOf(v)))
	}
	return bool(b), nil
}

// List evaluates a list. The result may share memory with the scope's values.
func (x *Expr) List(s Scope) (items []any, err error) {
	ev := begin(s)
	defer ev.end(&err)
	v := ev.evaluate(x)
	if _, ok := v.(traits.Lister); !ok {
		abort(fmt.Errorf("it gives %s, not a list", kindOf(v)))
	}
	if held, ok := v.Value().([]any); ok {
		return held, nil
	}
	return ev.plain(v, 0).([]any), nil
}

// Strict is a [Scope] in which a field that is absent can be tested with has, but not read.
type Strict interface {
	Absent(field string) error
}
