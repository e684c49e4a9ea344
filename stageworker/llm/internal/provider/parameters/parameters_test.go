package parameters

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestForms(t *testing.T) {
	const same, empty = "same", `{"properties":{},"type":"object"}`
	for name, c := range map[string]struct {
		schema, full, plain string // an empty plain is the same as full
		looser              [2]bool
	}{
		"nothing":       {"", empty, "", [2]bool{}},
		"true":          {"true", empty, "", [2]bool{}},
		"plain already": {`{"type":"object","properties":{"z":{"type":"string"},"a":{"type":"integer"}},"required":["z"]}`, same, "", [2]bool{}},
		"needless keywords": {
			`{"$schema":"x","type":"object","properties":{"title":{"title":"T","type":"string"}},"additionalProperties":false}`, same,
			`{"properties":{"title":{"type":"string"}},"type":"object"}`, [2]bool{},
		},
		"a union at the root": {
			`{"oneOf":[{"type":"object","properties":{"by":{"const":"id"},"id":{"type":"integer"}},"required":["by","id"]},` +
				`{"type":"object","properties":{"by":{"const":"name"},"name":{"type":"string"}},"required":["by","name"]}]}`,
			`{"properties":{"by":{"anyOf":[{"const":"id"},{"const":"name"}]},"id":{"type":"integer"},"name":{"type":"string"}},"required":["by"],"type":"object"}`,
			`{"properties":{"by":{"enum":["id","name"],"type":"string"},"id":{"type":"integer"},"name":{"type":"string"}},"required":["by"],"type":"object"}`,
			[2]bool{true, true},
		},
		"references at the root": {
			`{"allOf":[{"$ref":"#/$defs/a~1b"},{"properties":{"n":{"maximum":9007199254740993}},"required":["n"]}],"$defs":{"a/b":{"properties":{"m":{}},"required":["m"]}}}`,
			`{"$defs":{"a/b":{"properties":{"m":{}},"required":["m"]}},"properties":{"m":{},"n":{"maximum":9007199254740993}},"required":["m","n"],"type":"object"}`,
			`{"properties":{"m":{},"n":{}},"required":["m","n"],"type":"object"}`, [2]bool{false, true},
		},
		"conditions at the root": {`{"type":"object","not":{"required":["a"]},"if":{},"then":{}}`, empty, "", [2]bool{true, true}},
		"a tree": {
			`{"type":"object","properties":{"kids":{"type":"array","items":{"$ref":"#"}}}}`, same,
			`{"properties":{"kids":{"items":{"properties":{"kids":{"items":{"properties":{},"type":"object"},"type":"array"}},"type":"object"},"type":"array"}},"type":"object"}`,
			[2]bool{false, true},
		},
		"what some provider lacks": {
			`{"type":"object","properties":{"$filter":{"type":"string"},"any":true,"list":{"type":"array"},"pair":{"items":[{},{}]},"old":{"type":"any","required":true},` +
				`"maybe":{"type":["string","null"],"format":"uri"},"size":{"enum":[1,2],"type":"integer"},"far":{"$ref":"https://x.test/s"}},"required":["$filter","list"]}`, same,
			`{"properties":{"any":{},"far":{},"list":{"items":{},"type":"array"},"maybe":{"type":"string"},"old":{},"pair":{"items":{},"type":"array"},` +
				`"size":{"type":"integer"}},"required":["list"],"type":"object"}`, [2]bool{false, true},
		},
	} {
		forms := FormsOf(json.RawMessage(c.schema))
		full := strings.Replace(c.full, same, c.schema, 1)
		if string(forms.Full.Schema) != full || string(forms.Plain.Schema) != cmp.Or(c.plain, full) ||
			[2]bool{forms.Full.Looser, forms.Plain.Looser} != c.looser || forms.Differ != (c.plain != "") {
			t.Errorf("%s gives\n%s (%t)\n%s (%t)", name, forms.Full.Schema, forms.Full.Looser, forms.Plain.Schema, forms.Plain.Looser)
		}
	}
}

func TestReferencesThatMultiplyAreBounded(t *testing.T) {
	var defs []string
	for i := range 60 {
		defs = append(defs, fmt.Sprintf(`"%d":{"properties":{"a":{"$ref":"#/$defs/%[2]d"},"b":{"$ref":"#/$defs/%[2]d"},"c":{"$ref":"#/$defs/%[2]d"}}}`, i, i+1))
	}
	forms := FormsOf(json.RawMessage(`{"$ref":"#/$defs/0","$defs":{` + strings.Join(defs, ",") + `}}`))
	if size := len(forms.Plain.Schema); size > 50_000 || !forms.Plain.Looser {
		t.Errorf("the plain form has %d bytes", size)
	}
}

func TestAHugeUnionIsLeftToTheDescription(t *testing.T) {
	forms := FormsOf(json.RawMessage(`{"oneOf":[` + strings.Repeat(`{"properties":{"a":{}}},`, maxParts) + `{}]}`))
	if string(forms.Full.Schema) != `{"properties":{},"type":"object"}` || !forms.Full.Looser {
		t.Errorf("got %s, %t", forms.Full.Schema, forms.Full.Looser)
	}
}

// anySchema draws keywords with values of any shape, right or wrong.
func anySchema(t *rapid.T, depth int) any {
	leaves := []any{"object", "array", "string", "null", "#", "#/properties/a", "#/anyOf/0", "a", true, nil, 1}
	kind := rapid.IntRange(0, 4).Draw(t, "kind")
	if depth == 0 || kind == 0 {
		return rapid.SampledFrom(leaves).Draw(t, "leaf")
	}
	keys := rapid.SliceOfN(rapid.SampledFrom(strings.Fields("type properties required items enum const $ref anyOf oneOf allOf a b description")), 0, 4).Draw(t, "keys")
	items, schema := []any{}, object{}
	for _, key := range keys {
		schema[key] = anySchema(t, depth-1)
		items = append(items, schema[key])
	}
	if kind == 1 {
		return items
	}
	return schema
}

func TestThePlainFormOfAnythingIsPlain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		given, _ := json.Marshal(anySchema(t, 5))
		plain := FormsOf(given).Plain.Schema
		if again := FormsOf(plain); again.Differ || again.Full.Looser || string(again.Full.Schema) != string(plain) {
			t.Fatalf("%s gives %s, and that gives %s", given, plain, again.Plain.Schema)
		}
	})
}
