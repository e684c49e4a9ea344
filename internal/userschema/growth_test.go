package userschema_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/userschema"
)

func TestGrowthAgreesWithTheWholeValue(t *testing.T) {
	values := []any{int64(1), 1.0, int64(2), "a", "b", nil, []any{}, []any{int64(1)}, []any{1.0, "a"}, map[string]any{"a": int64(1)}, map[string]any{"a": 1.0}}
	for text, incremental := range map[string]bool{
		`true`: true,
		`{"minItems": 2, "maxItems": 5, "items": {"type": ["number", "string"]}}`:                        true,
		`{"uniqueItems": true, "contains": {"const": "a"}}`:                                              true,
		`{"minItems": 2, "items": {"$ref": "#"}}`:                                                        true,
		`{"required": ["a"], "minProperties": 2, "additionalProperties": {"not": {"type": "string"}}}`:   true,
		`{"$schema": "http://json-schema.org/draft-07/schema#", "maxItems": 3, "items": {"minimum": 2}}`: true,
		`{"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"const": 1}, {"const": 2}]}`:  false,
		`{"contains": {"const": "a"}, "maxContains": 1}`:                                                 false,
		`{"prefixItems": [{"const": 1}], "items": {"type": "string"}}`:                                   false,
		`{"maxProperties": 2}`: false,
	} {
		schema, _, err := userschema.Compile([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		growth, dice := userschema.GrowthOf(schema, []byte(text)), rand.New(rand.NewPCG(1, 2))
		some := func(list bool, n int) any {
			items, entries := make([]any, n), map[string]any{}
			for i := range items {
				items[i] = values[dice.IntN(len(values))]
				entries[string(rune('a'+dice.IntN(4)))] = items[i]
			}
			return map[bool]any{true: items, false: entries}[list]
		}
		for i := range 4000 {
			old, more := some(i%2 == 0, 1+dice.IntN(4)), some(i%2 == 0, 1+dice.IntN(2))
			if schema.Validate(old) != nil {
				continue
			}
			items, _ := old.([]any)
			allowed := growth.Allows(more, len(items), func() ([]any, error) { return items, nil })
			if want := incremental && schema.Validate(codec.Combine(old, more)) == nil; allowed != want {
				t.Fatalf("%s: adding %v to %v is allowed: %v", text, more, old, allowed)
			}
		}
	}
}
