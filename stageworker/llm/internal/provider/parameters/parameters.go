// Package parameters rewrites a tool's JSON Schema for providers, each of which refuses a whole request over one
// keyword that it lacks. A rewritten schema only guides the model: arguments are checked against the original.
package parameters

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
)

type object = map[string]any

// Forms are the two ways to offer one schema.
type Forms struct {
	// Full has a plain object at its root, as all providers demand, and is otherwise as it was written.
	Full Form
	// Plain has no keywords but type, description, properties, required, items and an enum of strings.
	Plain  Form
	Differ bool
}

// Form is a schema to offer.
type Form struct {
	Schema json.RawMessage
	// Looser means that it lacks something that the model needs to know.
	Looser bool
}

// FormsOf takes any text. What is not a schema allows any object.
func FormsOf(schema json.RawMessage) Forms {
	var root object
	decoder := json.NewDecoder(bytes.NewReader(schema))
	decoder.UseNumber()
	_ = decoder.Decode(&root)

	r := &reader{root: root}
	full := r.flatten(root)
	for _, keyword := range []string{"not", "enum", "const", "if", "then", "else"} {
		if _, has := full[keyword]; has {
			delete(full, keyword)
			r.lost = true
		}
	}
	full["type"] = "object"
	if _, has := full["properties"].(object); !has {
		full["properties"] = object{}
	}
	forms := Forms{Full: Form{schema, r.lost}}
	if !reflect.DeepEqual(full, root) || !json.Valid(schema) { // otherwise its keys keep their order, which a model follows
		forms.Full.Schema = encode(full)
	}
	plain := r.plain(full, 0)
	forms.Plain, forms.Differ = forms.Full, !reflect.DeepEqual(plain, full)
	if forms.Differ {
		forms.Plain = Form{encode(plain), r.lost}
	}
	return forms
}

func encode(schema object) json.RawMessage {
	data, _ := json.Marshal(schema) // all of it came from JSON
	return data
}

var (
	types = []any{"object", "array", "string", "number", "integer", "boolean"}
	// Anthropic takes no other names.
	plainName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
	// needless are the keywords that a model can do without.
	needless = []string{"$schema", "$id", "$comment", "$defs", "definitions", "title"}
)

// plain returns a schema with the plainest keywords alone.
func (r *reader) plain(value any, depth int) object {
	defer func(open int) { r.open = r.open[:open] }(len(r.open))
	schema, out := r.flatten(value), object{}
	if depth > maxDepth {
		r.lost = true
		return out
	}
	kind := r.typeOf(schema)
	for keyword, value := range schema {
		_, isText := value.(string)
		_, isBool := value.(bool)
		choices, _ := value.([]any)
		switch {
		case keyword == "description" && isText:
			out[keyword] = value
		case keyword == "enum" && kind == "string" && allText(choices):
			out[keyword] = value
		case keyword == "type", keyword == "properties", keyword == "required" && !isBool, keyword == "items" && choices == nil:
		case slices.Contains(needless, keyword), keyword == "additionalProperties" && isBool:
		default:
			r.lost = true
		}
	}
	if kind != "" {
		out["type"] = kind
	}
	switch kind {
	case "array":
		out["items"] = r.plain(schema["items"], depth+1)
	case "object":
		r.plainProperties(schema, out, depth)
	}
	return out
}

func (r *reader) plainProperties(schema, out object, depth int) {
	given, _ := schema["properties"].(object)
	properties := object{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if plainName.MatchString(name) {
			properties[name] = r.plain(given[name], depth+1)
		} else {
			r.lost = true
		}
	}
	out["properties"] = properties
	var required []any
	for _, name := range list(schema["required"]) {
		if text, _ := name.(string); properties[text] == nil {
			r.lost = true
		} else if !slices.Contains(required, name) {
			required = append(required, name)
		}
	}
	if required != nil {
		out["required"] = required
	}
}

// typeOf is a schema's one type apart from null, or "".
func (r *reader) typeOf(schema object) string {
	given := list(schema["type"])
	if name, isText := schema["type"].(string); isText {
		given = []any{name}
	}
	known := slices.DeleteFunc(slices.Clone(given), func(name any) bool {
		text, _ := name.(string)
		return !slices.Contains(types, any(text))
	})
	r.lost = r.lost || len(given) > 1 || len(given) != len(known)
	switch {
	case len(known) == 1:
		return known[0].(string)
	case len(known) > 1:
		return ""
	case schema["properties"] != nil:
		return "object"
	case schema["items"] != nil:
		return "array"
	case allText(list(schema["enum"])):
		return "string"
	}
	return ""
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

func allText(values []any) bool {
	return len(values) > 0 && !slices.ContainsFunc(values, func(v any) bool {
		_, isText := v.(string)
		return !isText
	})
}
