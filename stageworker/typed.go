package stageworker

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Text makes a handler of a function from the input to the output.
func Text(f func(ctx context.Context, input string) (string, error)) Handler {
	return func(ctx context.Context, call *Call) (Result, error) {
		input, err := call.Input()
		if err != nil {
			return Result{}, err
		}
		output, err := f(ctx, input)
		return Result{Output: output}, err
	}
}

// JSON makes a handler of a function whose input and output are JSON. What it returns is both the
// call's output and its data. An input that does not fit In is a final error; keys that In lacks are
// ignored, and a number that lands in an `any` is a [json.Number].
func JSON[In, Out any](f func(ctx context.Context, input In) (Out, error)) Handler {
	return func(ctx context.Context, call *Call) (Result, error) {
		text, err := call.Input()
		if err != nil {
			return Result{}, err
		}
		var input In
		if err := codec.DecodeKnownKeys([]byte(text), &input); err != nil {
			return Result{}, Final(fmt.Errorf("the input is not the JSON that agent %s takes: %w", call.Agent, err))
		}
		output, err := f(ctx, input)
		if err != nil {
			return Result{}, err
		}
		data, err := codec.Plain(output)
		if err != nil {
			return Result{}, invalid(fmt.Errorf("the output: %w", err))
		}
		return Result{Output: schemas.JSON(data), Data: data}, nil
	}
}

// Field returns a context field as a T, converting as from JSON. An absent field is [ErrAbsent], never
// a zero. A blob fits [schemas.Blob]; [Call.FieldReader] gives its content.
func Field[T any](call *Call, name string) (T, error) {
	v, err := call.Field(name)
	typed, ok := v.(T)
	if ok || err != nil {
		return typed, err
	}
	if err := codec.DecodeKnownKeys([]byte(schemas.JSON(v)), &typed); err != nil {
		return typed, Final(fmt.Errorf("field %s: %w", name, err))
	}
	return typed, nil
}
