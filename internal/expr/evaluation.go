package expr

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// A step evaluates one node. As in CEL, a failure is a value, which && and || may find that they do not need.
type step func(*evaluation) ref.Val

// evaluation is the state of one call of Bool, List, Text or Value. All the parts of a template or tree
// share it, and so share one bound.
type evaluation struct {
	scope   Scope
	current *Expr
	work    int64 // spent so far
	metered int64 // of which the scope has heard
	size    int64 // of the result so far
	secret  bool  // a private value was read, so errors show no values

	reads  []read
	byPath map[string]int // indexes reads
	locals []ref.Val
	args   []ref.Val // a stack

	lastSource  string
	lastPattern *pattern
}

// read is what the scope gave for a reference. The scope is asked once.
type read struct {
	*reference
	held  any
	value ref.Val         // held, once it was needed as a whole
	items map[int]ref.Val // those of a lazy list that were read by index
}

var evaluations = sync.Pool{New: func() any { return &evaluation{byPath: map[string]int{}} }}

func begin(s Scope) *evaluation {
	ev := evaluations.Get().(*evaluation)
	ev.scope = s
	return ev
}

// aborted carries an error that no operator may ignore: a limit, or a failure of the scope.
type aborted struct{ error }

func abort(err error) { panic(aborted{err}) }

// end must be deferred. It turns any panic into an error.
func (ev *evaluation) end(err *error) {
	if r := recover(); r != nil {
		cause, ok := r.(aborted)
		if !ok {
			cause.error = fmt.Errorf("internal error: %s", ev.detail(fmt.Sprint(r)))
		}
		*err = cause.error
		if ev.current != nil {
			*err = fmt.Errorf("cannot evaluate %s: %w", oneLine(ev.current.source, maxQuoted), cause.error)
		}
	}
	cause := ev.meter()
	if *err == nil {
		*err = cause
	}
	if len(ev.reads) > 32 {
		return // clearing a large map would slow every later use
	}
	clear(ev.reads)
	clear(ev.byPath)
	clear(ev.locals[:cap(ev.locals)])
	clear(ev.args[:cap(ev.args)])
	*ev = evaluation{reads: ev.reads[:0], byPath: ev.byPath, locals: ev.locals[:0], args: ev.args[:0]}
	evaluations.Put(ev)
}

// evaluate returns the value of x, or aborts.
func (ev *evaluation) evaluate(x *Expr) ref.Val {
	ev.current = x
	v := x.run(ev)
	if err, ok := v.(*types.Err); ok {
		abort(err.Unwrap())
	}
	return v
}

// read returns a pointer that holds until the next read.
func (ev *evaluation) read(r *reference) *read {
	i, ok := ev.byPath[r.path]
	if !ok {
		held, err := r.fetch(ev)
		if err != nil {
			abort(err)
		}
		i = len(ev.reads)
		ev.reads, ev.byPath[r.path] = append(ev.reads, read{reference: r, held: held}), i
	}
	return &ev.reads[i]
}

// whole loads a lazy list.
func (r *read) whole() any {
	if lazy, ok := r.held.(Lazy); ok {
		items, err := lazy.All()
		if err != nil {
			abort(err)
		}
		r.held = items
	}
	return r.held
}

// item loads an item of a lazy list once, so that reading it again costs what it would in any list.
func (r *read) item(lazy Lazy, i int) ref.Val {
	if r.items[i] == nil {
		item, err := lazy.At(i)
		if err != nil {
			abort(err)
		}
		if r.items == nil {
			r.items = map[int]ref.Val{}
		}
		r.items[i] = toCEL(item)
	}
	return r.items[i]
}

// lazy returns the list that r refers to, if it is not loaded. r may be nil.
func (ev *evaluation) lazy(r *reference) (lazy Lazy) {
	if r != nil {
		lazy, _ = ev.read(r).held.(Lazy)
	}
	return lazy
}

func (ev *evaluation) fail(format string, args ...any) ref.Val {
	ev.spend(failureCost)
	return types.NewErr(format, args...)
}

// detail prepares text that may hold part of a value for an error message.
func (ev *evaluation) detail(text string) string {
	if ev.secret {
		return "(private)"
	}
	return oneLine(text, maxQuoted)
}

func failed(v ref.Val) bool {
	_, ok := v.(*types.Err)
	return ok
}

func kindOf(v ref.Val) string { return describe(v.Type().TypeName()) }
