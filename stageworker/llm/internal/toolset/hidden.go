package toolset

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/parameters"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// object is a JSON object that keeps the order of its keys, which a model follows.
type object = spec.Ordered[json.RawMessage]

// members returns nothing for what is no object.
func members(text json.RawMessage) (o object) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		var member spec.Named[json.RawMessage]
		key, _ := decoder.Token()
		member.Name, _ = key.(string)
		if decoder.Decode(&member.Value) != nil {
			return nil
		}
		o = append(o, member)
	}
	return o
}

func drop(o object, names ...string) object {
	return slices.DeleteFunc(o, func(member spec.Named[json.RawMessage]) bool { return slices.Contains(names, member.Name) })
}

// without returns a tool's parameters with no word of some of them.
func without(schema json.RawMessage, names []string) json.RawMessage {
	flat := parameters.FormsOf(schema).Full.Schema // which has them at its root, wherever they were declared
	root := members(flat)
	for i, member := range root {
		switch member.Name {
		case "properties":
			root[i].Value = json.RawMessage(schemas.JSON(drop(members(member.Value), names...)))
		case "required":
			required := []string{}
			_ = json.Unmarshal(member.Value, &required) // what is no list requires nothing
			root[i].Value = json.RawMessage(schemas.JSON(slices.DeleteFunc(required, func(name string) bool { return slices.Contains(names, name) })))
		}
	}
	if !bytes.Contains(flat, []byte(`"$ref"`)) {
		root = drop(root, "$defs", "definitions")
	}
	return json.RawMessage(schemas.JSON(root))
}

// declared returns the names of a tool's parameters, and whether it takes no others.
func declared(schema json.RawMessage) (names []string, closed bool) {
	var root struct {
		Properties, PatternProperties map[string]json.RawMessage
		AdditionalProperties          any
	}
	_ = json.Unmarshal(parameters.FormsOf(schema).Full.Schema, &root) // what cannot be read rules out nothing
	return slices.Collect(maps.Keys(root.Properties)), root.AdditionalProperties == false && root.PatternProperties == nil
}

// taken returns those of some arguments that a tool's parameters do not rule out.
func taken(schema json.RawMessage, hidden []string) []string {
	if len(hidden) == 0 {
		return nil
	}
	names, closed := declared(schema)
	return slices.DeleteFunc(slices.Clone(hidden), func(name string) bool { return closed && !slices.Contains(names, name) })
}

// checkHidden refuses a name in with that none of an entry's tools takes, or that looks like a slip for one that they
// declare: the model could set the argument that was meant.
func checkHidden(with map[string]any, tools ...json.RawMessage) error {
	if len(with) == 0 {
		return nil
	}
	var known []string
	takesAny := false
	for _, schema := range tools {
		names, closed := declared(schema)
		known, takesAny = append(known, names...), takesAny || !closed
	}
	for _, name := range slices.Sorted(maps.Keys(with)) {
		switch meant := expr.Nearest(name, known); {
		case slices.Contains(known, name):
		case meant != "" && with[meant] == nil:
			return fmt.Errorf("with gives %q, which is none of its parameters: did you mean %q?", name, meant)
		case !takesAny:
			return fmt.Errorf("with gives %q, which is none of its parameters", name)
		}
	}
	return nil
}

type runner = func(context.Context, tool.Call) (string, error)

// completing gives a tool its hidden arguments, and masks its errors, which often quote arguments.
func completing(run runner, names []string, hidden map[string]any) runner {
	return func(ctx context.Context, call tool.Call) (string, error) {
		if len(call.Arguments) == 0 {
			call.Arguments = []byte("{}")
		}
		if len(names) > 0 {
			arguments := members(call.Arguments)
			for _, name := range names {
				arguments = append(drop(arguments, name), spec.Named[json.RawMessage]{Name: name, Value: json.RawMessage(schemas.JSON(hidden[name]))})
			}
			call.Arguments = json.RawMessage(schemas.JSON(arguments))
		}
		text, err := run(ctx, call)
		if err != nil {
			err = secret.Environment().With(codec.Texts(hidden)...).Error(err)
		}
		return text, err
	}
}
