package stageworker

import (
	"context"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
)

// Exchange is what the steps of a [Chain] pass along.
type Exchange struct {
	// Body starts as the call's input, and ends as its output.
	Body string
	// Headers start empty. They are for later steps, and never leave the process.
	Headers map[string]any
	// Data and Set end as those of the [Result]. Set starts empty.
	Data any
	Set  map[string]any
	Call *Call
}

// Step is one function of a [Chain].
type Step func(ctx context.Context, exchange *Exchange) error

// Chain makes one stage of several functions, which run in order on one [Exchange]. The first error
// ends it, with the step's number and function name. Nothing is stored between steps, so a retry starts
// from the first: where each step must be durable, use a sequential agent.
func Chain(steps ...Step) Handler {
	return func(ctx context.Context, call *Call) (Result, error) {
		body, err := call.Input()
		if err != nil {
			return Result{}, err
		}
		exchange := &Exchange{Body: body, Headers: map[string]any{}, Set: map[string]any{}, Call: call}
		for i, step := range steps {
			if err = context.Cause(ctx); err == nil {
				err = step(ctx, exchange)
			}
			if err != nil {
				closeReaders(exchange.Set)
				return Result{}, fmt.Errorf("step %d (%s): %w", i+1, step.name(), err)
			}
		}
		return Result{Output: exchange.Body, Data: exchange.Data, Set: exchange.Set}, nil
	}
}

func (s Step) name() string {
	_, name, _ := strings.Cut(path.Base(runtime.FuncForPC(reflect.ValueOf(s).Pointer()).Name()), ".")
	return strings.TrimSuffix(name, "-fm") // the compiler's mark on a method value
}
