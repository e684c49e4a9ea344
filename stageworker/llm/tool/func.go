package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/stageworker/llm/internal/media"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Func makes a tool of a Go function. In is a struct, or a map with string keys, and gives the
// schema: a field is required unless it is omitempty or omitzero, and its `jsonschema` tag describes it.
// Integers arrive exactly, and a number that lands in an `any` is a [json.Number]. The model gets a
// string result as it is, a [model.File] or a slice of them as images or documents, and any other as JSON.
//
// If In can have no schema, the tool has an Err.
func Func[In, Out any](name, description string, f func(ctx context.Context, in In) (Out, error)) Tool {
	t := Tool{Name: name, Description: description}
	t.Parameters, t.Err = parameters(reflect.TypeFor[In]())
	t.Run = func(ctx context.Context, call Call) (string, error) {
		var in In
		if err := codec.DecodeJSON(call.arguments(), &in); err != nil {
			return "", fmt.Errorf("the arguments: %w", err)
		}
		out, err := f(context.WithValue(ctx, keyInContext{}, call.Key), in)
		if err != nil {
			return "", err
		}
		switch files := any(out).(type) {
		case model.File:
			return attach(ctx, files)
		case []model.File:
			return attach(ctx, files...)
		}
		plain, err := codec.Plain(out)
		if err != nil {
			return "", fmt.Errorf("the function ran, but its result cannot be given: %w", err)
		}
		return codec.Text(plain), nil
	}
	return t
}

// attach fails no call, since the function has run: the text says what the model is not sent.
func attach(ctx context.Context, files ...model.File) (string, error) {
	lines := make([]string, len(files))
	for i, f := range files {
		lines[i], _ = media.Attach(ctx, f)
	}
	return strings.Join(lines, "\n"), nil
}

type keyInContext struct{}

// KeyOf returns [Call.Key] inside a function that was given to [Func], and "" elsewhere.
func KeyOf(ctx context.Context) string {
	key, _ := ctx.Value(keyInContext{}).(string)
	return key
}

func parameters(in reflect.Type) (json.RawMessage, error) {
	if in.Kind() == reflect.Pointer {
		in = in.Elem()
	}
	schema, err := jsonschema.ForType(in, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[json.Number]():     {Type: "number"},
	}})
	if err != nil {
		return nil, fmt.Errorf("its arguments can have no schema: %w", err)
	}
	if schema.Type != "object" {
		return nil, fmt.Errorf("its arguments are a %v: a model sends an object, so take a struct", in)
	}
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{} // OpenAI refuses an object without them
	}
	return json.Marshal(schema)
}

func (c Call) arguments() json.RawMessage {
	if len(c.Arguments) == 0 {
		return json.RawMessage("{}")
	}
	return c.Arguments
}
