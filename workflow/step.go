package workflow

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// metadata is the map that every workflow has, for values that need no declaration.
const metadata = "metadata"

// Step is what a function sees of its run. Its methods, and those of [Var] that take it, have no error to
// return: where one fails, it ends the function as a panic would, and the attempt fails with the cause.
// So call them only from the function's own goroutine.
type Step struct {
	call *stageworker.Call
	role role

	result stageworker.Result
	passed map[string]any
}

// role is what a function is for, and the last part of its name.
type role string

const (
	roleAction         role = "do"
	roleEnter          role = "enter"
	roleInput          role = "input"
	roleOutput         role = "output"
	roleExit           role = "exit"
	roleUndo           role = "undo"
	roleCondition      role = "to"
	roleNamedCondition role = "if"
	roleAny            role = "" // of a Step from [Workflow.NewStep]
)

// aborted carries the failure of a Step's method up to the function's caller.
type aborted struct{ error }

func abort(err error) { panic(aborted{err}) }

func must[T any](v T, err error) T {
	if err != nil {
		abort(err)
	}
	return v
}

func (a Action) handler(r role) stageworker.Handler {
	return func(ctx context.Context, call *stageworker.Call) (result stageworker.Result, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				stop, ours := cause.(aborted)
				if !ours {
					panic(cause)
				}
				err = stop.error
			}
		}()
		s := &Step{call: call, role: r}
		output, err := a(ctx, s)
		s.result.Output = output
		return s.Result(), err
	}
}

func (h Hook) action() Action {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, s *Step) (string, error) { return "", h(ctx, s) }
}

func (c Condition) action() Action {
	return func(_ context.Context, s *Step) (string, error) { return strconv.FormatBool(c(s)), nil }
}

// Call is the function's call, with the run's id, the attempt, and the idempotency key.
func (s *Step) Call() *stageworker.Call { return s.call }

// Input is the input of the call: for an action, what the state's Input or MapInput gave or the item of
// ForEach, and otherwise the last output or, before any, the run's input.
func (s *Step) Input() string { return must(s.call.Input()) }

// RunInput is the input that the run started with.
func (s *Step) RunInput() string { return must(s.call.RunInput()) }

// Started is when the run started.
func (s *Step) Started() time.Time { return s.call.Scope.Started.Std() }

// Output is the output of the last work that finished, which in MapOutput, OnExit and conditions is this state's.
// If that went into a blob, it is the blob's content, which must be text.
func (s *Step) Output() string { return must(s.call.Text(s.call.Scope.Output)) }

// Data is the data that came with [Step.Output], as a T. After a Parallel or ForEach it is a list of [Branch].
func Data[T any](s *Step) T {
	data := must(s.call.Load(s.call.Scope.Data))
	if _, wantBranches := any((*T)(nil)).(*[]Branch); wantBranches {
		return any(s.branches(data)).(T)
	}
	return must(convert[T]("data", data))
}

// branches reads the results of a fan-out, in which an output that went into a blob is only a reference.
func (s *Step) branches(data any) []Branch {
	type held struct {
		Branch
		Output any `json:"output"`
	}
	var branches []Branch
	for _, b := range must(convert[[]held]("data", data)) {
		output := schemas.Value{Inline: must(codec.Plain(b.Output))}
		if blob, isBlob := schemas.BlobOf(output.Inline); isBlob {
			output = refs.Content(refs.OfBlob(blob))
		}
		b.Branch.Output = codec.Text(must(s.call.Load(output)))
		branches = append(branches, b.Branch)
	}
	return branches
}

// Branch is the result of one call of a Parallel or ForEach.
type Branch struct {
	Name   string         `json:"name"`
	Index  int            `json:"index"`
	Output string         `json:"output"` // of a branch that goes into a blob, its bytes
	Data   any            `json:"data"`
	Error  *schemas.Error `json:"error"` // only with Settled
}

// SetData gives an action's output its data.
func (s *Step) SetData(data any) {
	if s.role != roleAction && s.role != roleAny {
		misuse("only an action has data to set: use a variable")
	}
	s.result.Data = data
}

// Result is what is to be stored with the function's output, so far. Its Data is that of [Step.SetData], or what
// [Var.Pass] has been given, by name.
func (s *Step) Result() stageworker.Result {
	result := s.result
	if s.passed != nil {
		result.Data = s.passed
	}
	return result
}

// Err is the last error that an error edge was offered, or nil.
func (s *Step) Err() *schemas.Error { return s.call.Scope.Error }

// Index counts the items of ForEach, or the rounds of Loop, from 0.
func (s *Step) Index() int { return s.call.Scope.Index }

// Visits is how often the state has been entered, this time included.
func (s *Step) Visits() int { return s.call.Scope.Visits }

// Undone tells an Undo of the call that it undoes: its idempotency key, its input, and whether it had finished. If
// not, it may or may not have had its effect.
func (s *Step) Undone() (key, input string, finished bool) {
	scope := s.call.Scope
	if scope.UndoInput != nil {
		input = must(s.call.Text(*scope.UndoInput))
	}
	return s.call.Undoes, input, scope.UndoFinished
}

// Meta returns a value of the run's metadata, or nil. A start may give some, in the map field "metadata".
func (s *Step) Meta(key string) any {
	all, _ := s.read(&metadataVar).(map[string]any)
	return all[key]
}

// SetMeta stores a value that needs no variable of its own.
func (s *Step) SetMeta(key string, value any) { s.add(&metadataVar, map[string]any{key: value}) }

var metadataVar = variable{name: metadata, spec: spec.FieldSpec{Type: schemas.TypeMap}}

// read returns a variable's plain value or a blob's bytes, with this function's changes. Nil is absent.
func (s *Step) read(v *variable) any {
	s.check(v)
	value, replaced := s.result.Assign[v.name]
	if _, present := s.call.Context[v.name]; present && !replaced {
		if v.spec.Type == schemas.TypeBlob {
			return must(readBlob(s.call.FieldReader(v.name)))
		}
		value = must(s.call.Field(v.name))
	}
	value = codec.Combine(value, s.result.Set[v.name])
	if codec.Blank(value) {
		return nil
	}
	return value
}

func (s *Step) replace(v *variable, value any) {
	plain := s.changed(v, value)
	delete(s.result.Set, v.name)
	put(&s.result.Assign, v.name, plain)
}

func (s *Step) add(v *variable, more any) {
	if !fieldtype.Collects(v.spec.Type) {
		misuse("variable %s is no slice or map: use Set", v.name)
	}
	plain := s.changed(v, more)
	changes := &s.result.Set
	if _, replaced := s.result.Assign[v.name]; replaced {
		changes = &s.result.Assign
	}
	put(changes, v.name, codec.Combine((*changes)[v.name], plain))
}

func (s *Step) pass(v *variable, value any) {
	if s.role != roleInput && s.role != roleAny {
		misuse("variable %s can be passed only in MapInput", v.name)
	}
	plain := must(codec.Plain(value))
	put(&s.passed, v.name, plain)
}

// changed returns a copy of a variable's new value, so that the function cannot change it afterwards.
func (s *Step) changed(v *variable, value any) any {
	s.check(v)
	if s.role == roleCondition || s.role == roleNamedCondition {
		misuse("a condition may not change %s: use OnExit", v.name)
	}
	if bytes, isBlob := value.([]byte); isBlob && len(bytes) > 0 {
		return slices.Clone(bytes)
	}
	plain, err := codec.Plain(value)
	if err != nil {
		misuse("variable %s: %v", v.name, err)
	}
	return plain
}

func (s *Step) check(v *variable) {
	if v.owner != nil && v.owner.name != s.call.Machine {
		misuse("variable %s belongs to %s, not to %s: use Pass and Data between a parent and a child", v.name, v.owner.name, s.call.Machine)
	}
}

func misuse(format string, args ...any) { abort(stageworker.Final(fmt.Errorf(format, args...))) }

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}
