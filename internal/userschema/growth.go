package userschema

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Growth checks what is added to a list or map that meets a schema, without going through all the rest again.
type Growth struct {
	added  jsonschema.Schema
	most   *int
	unique bool
}

// GrowthOf takes a schema and its text. It gives nil for a schema that must see the whole value, and that allows nothing.
func GrowthOf(schema *jsonschema.Schema, text []byte) *Growth {
	var keywords map[string]json.RawMessage
	_ = json.Unmarshal(text, &keywords) // true and false have none
	for name, value := range keywords {
		switch name {
		case "$schema", "$id", "$comment", "$defs", "definitions", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly",
			"type", "properties", "patternProperties", "additionalProperties", "propertyNames", "maxItems", "uniqueItems",
			"minItems", "minProperties", "required", "contains", "minContains": // once met, these stay so
		case "items":
			if value[0] == '[' {
				return nil
			}
		default:
			return nil
		}
	}
	// A copy, since a reference to the root must still find all of it.
	g := &Growth{added: *schema, most: schema.MaxItems, unique: schema.UniqueItems}
	g.added.MinItems, g.added.MinProperties, g.added.Required, g.added.Contains, g.added.MinContains = nil, nil, nil, nil, nil
	return g
}

// Allows reports true only if the value would still meet the schema with more. Otherwise validate the whole, which also
// says what is wrong. Count and items are those of the list so far.
func (g *Growth) Allows(more any, count int, items func() ([]any, error)) bool {
	const fewItems = 16 // beyond which hashing them all is quicker
	added, _ := more.([]any)
	if g == nil || g.added.Validate(more) != nil || g.most != nil && added != nil && count+len(added) > *g.most {
		return false
	}
	if !g.unique || len(added) == 0 {
		return true
	}
	if len(added) > fewItems {
		return false
	}
	old, err := items()
	return err == nil && !slices.ContainsFunc(old, func(item any) bool {
		return slices.ContainsFunc(added, func(next any) bool { return mayEqual(item, next) })
	})
}

// mayEqual compares plain values, and numbers as floats, since 1 and 1.0 are one to JSON Schema.
func mayEqual(a, b any) bool {
	switch a := a.(type) {
	case []any:
		list, isList := b.([]any)
		return isList && slices.EqualFunc(a, list, mayEqual)
	case map[string]any:
		entries, isMap := b.(map[string]any)
		return isMap && maps.EqualFunc(a, entries, mayEqual)
	}
	return asFloat(a) == asFloat(b)
}

func asFloat(v any) any {
	if n, isInt := v.(int64); isInt {
		return float64(n)
	}
	return v
}
