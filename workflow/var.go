package workflow

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Var is a typed variable: a field of the workflow's context. Blank is absent: an empty string, slice or
// map. False and 0 are present.
type Var[T any] struct{ v *variable }

// Field is a [Var] of any type.
type Field interface{ field() *variable }

type variable struct {
	owner *Workflow
	name  string
	place place
	spec  spec.FieldSpec
	typ   reflect.Type // nil for the metadata
}

func (v Var[T]) field() *variable { return v.v }

// NewVar declares a variable. A []byte is a blob; other slices are lists, maps are maps, and a struct or
// anything else is stored as its JSON.
//
// A value that does not fit T is refused, whoever writes it. For a struct it must have every member that is
// neither omitempty, omitzero nor able to be nil, and no others.
func NewVar[T any](w *Workflow, name string) Var[T] {
	t := reflect.TypeFor[T]()
	v := w.declare(name, caller(), spec.FieldSpec{Type: typeOf(t)})
	v.typ = t
	return Var[T]{v}
}

// NewEnum declares a variable that holds one of some words.
func NewEnum(w *Workflow, name string, values ...string) Var[string] {
	return Var[string]{w.declare(name, caller(), spec.FieldSpec{Type: schemas.TypeEnum, Values: values})}
}

func (w *Workflow) declare(name string, at place, decl spec.FieldSpec) *variable {
	w.vars = append(w.vars, &variable{owner: w, name: name, place: at, spec: decl})
	return w.vars[len(w.vars)-1]
}

// Input lets a start, or a parent, set the variable.
func (v Var[T]) Input() Var[T] {
	v.v.spec.Input = true
	return v
}

// Private keeps the variable from agents. The workflow's own functions still see it.
func (v Var[T]) Private() Var[T] {
	v.v.spec.Private = true
	return v
}

// Index lets runs be found, and their usage added up, by the variable. It must be a string, bool or integer.
func (v Var[T]) Index() Var[T] {
	v.v.spec.Index = true
	return v
}

// Describe says what the variable means, to the agents that are to write it.
func (v Var[T]) Describe(text string) Var[T] {
	v.v.spec.Description = text
	return v
}

// Schema is a JSON Schema that the whole value of a struct, slice, map or number must meet, besides fitting T.
// With "additionalProperties": true at its top, T's structs may have other members, which [Var.Get] passes over.
func (v Var[T]) Schema(schema string) Var[T] {
	v.v.spec.Schema = json.RawMessage(schema)
	return v
}

// Default is the variable's value at the start.
func (v Var[T]) Default(value T) Var[T] {
	v.v.spec.Default = encodable(value)
	if v.v.spec.Type == schemas.TypeBlob {
		v.v.spec.Default = fmt.Sprintf("%s", any(value))
	}
	return v
}

// Get returns the variable's value. An absent string, slice or map is empty. Reading any other absent
// variable fails the function, as a panic would, so that a missing amount is never 0: see [Var.Lookup].
func (v Var[T]) Get(s *Step) T {
	value, present := v.Lookup(s)
	switch v.v.spec.Type {
	case schemas.TypeBool, schemas.TypeInt, schemas.TypeNumber, schemas.TypeJSON:
		if !present {
			abort(&schemas.Error{Kind: schemas.KindExpression, Final: true, Message: "variable " + v.v.name + " has no value"})
		}
	}
	return value
}

// Lookup returns the variable's value, and whether it has one. It sees what this function has set.
func (v Var[T]) Lookup(s *Step) (value T, present bool) {
	plain := s.read(v.v)
	if plain == nil {
		return value, false
	}
	return must(convert[T]("variable "+v.v.name, plain)), true
}

// From returns the variable's value in a run that a client has fetched. For a blob, use the client's OpenBlob.
func (v Var[T]) From(run *schemas.Run) (value T, err error) {
	plain, present := run.Context[v.v.name]
	if !present {
		return value, fmt.Errorf("variable %s has no value", v.v.name)
	}
	return convert[T]("variable "+v.v.name, plain)
}

// encodable gives a value an address where encoding/json needs one to find a method, as for a big.Int.
func encodable[T any](value T) any {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Struct || t.Kind() == reflect.Array || codesJSON(t) || codesText(t) {
		return &value
	}
	return value
}

func convert[T any](what string, plain any) (T, error) {
	value, fits := plain.(T)
	if fits {
		return value, nil
	}
	if err := codec.DecodeKnownKeys([]byte(schemas.JSON(plain)), &value); err != nil {
		return value, fmt.Errorf("%s: %w", what, err)
	}
	return value, nil
}

// Set replaces the variable's value. The change is stored with the function's result, if it succeeds.
func (v Var[T]) Set(s *Step, value T) { s.replace(v.v, encodable(value)) }

// Add appends to a slice or merges into a map. Unlike Set, it is safe from calls that run at once.
func (v Var[T]) Add(s *Step, more T) { s.add(v.v, more) }

// Clear makes the variable absent.
func (v Var[T]) Clear(s *Step) { s.replace(v.v, nil) }

// Pass sets an input variable of a child workflow, from its parent's [State.MapInput].
func (v Var[T]) Pass(s *Step, value T) { s.pass(v.v, encodable(value)) }

// Value is a variable's value for [Workflow.Run].
type Value struct {
	v     *variable
	value any
}

// Of gives the variable a value for [Workflow.Run].
func (v Var[T]) Of(value T) Value { return Value{v.v, encodable(value)} }

// Expr is the variable in CEL, for conditions, for [State.ForEach], and inside {{ }} for templates.
func (v Var[T]) Expr() string { return v.v.expr() }

// Is is the CEL condition that the variable has a value.
func (v Var[T]) Is(value T) string {
	plain, _ := codec.Plain(encodable(value)) // what is no value fails the check as null
	if n, whole := plain.(int64); whole && v.v.spec.Type == schemas.TypeNumber {
		plain = float64(n)
	}
	return v.v.expr() + " == " + literal(plain)
}

func (v *variable) expr() string {
	if expr.IsIdentifier(v.name) {
		return "context." + v.name
	}
	return "context[" + strconv.Quote(v.name) + "]"
}

func literal(plain any) string {
	text := schemas.JSON(plain)
	if _, isFloat := plain.(float64); isFloat && !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}

func readBlob(r io.Reader, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
