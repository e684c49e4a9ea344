package parameters

import (
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const (
	maxDepth = 16
	// maxReferences bounds a schema whose references multiply.
	maxReferences = 500
	// maxParts bounds the schemas that are merged into one, since each is compared with all before it.
	maxParts = 200
)

// reader follows the references of one schema.
type reader struct {
	root     object
	open     []string // the references that lead to where it is
	followed int
	lost     bool // something has been left out
}

// flatten returns a copy of a schema in which its own $ref, allOf, anyOf and oneOf are merged into its other keywords.
func (r *reader) flatten(value any) object {
	schema, _ := value.(object)
	flat := object{}
	maps.Copy(flat, schema)
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf"} {
		delete(flat, keyword)
	}
	if only, has := flat["const"].(string); has {
		delete(flat, "const")
		flat["enum"] = []any{only}
	}
	if ref, has := schema["$ref"].(string); has {
		r.add(flat, r.follow(ref))
	}
	for _, part := range r.parts(schema["allOf"]) {
		r.add(flat, r.flatten(part))
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if choices := r.parts(schema[keyword]); len(choices) > 0 {
			r.add(flat, r.either(choices))
		}
	}
	return flat
}

func (r *reader) parts(value any) []any {
	if len(list(value)) > maxParts {
		r.lost = true
		return nil
	}
	return list(value)
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// follow gives only the type of what a reference leads back to, and nothing for one that leaves the schema.
func (r *reader) follow(ref string) object {
	var at any
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err == nil && steps[0] == "#" {
		at = r.root
	}
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(list(at)) {
			at = list(at)[i]
		} else {
			keys, _ := at.(object)
			at = keys[pointerEscapes.Replace(step)]
		}
	}
	target, _ := at.(object)
	r.followed++
	if target == nil || r.followed > maxReferences || slices.Contains(r.open, ref) {
		r.lost = true
		if target["type"] == nil {
			return nil
		}
		return object{"type": target["type"]}
	}
	r.open = append(r.open, ref)
	return r.flatten(target)
}

// add merges a schema that must hold as well. Where the two differ, the first stands.
func (r *reader) add(into, other object) {
	for keyword, value := range other {
		ours, has := into[keyword]
		first, _ := ours.(object)
		more, _ := value.(object)
		switch {
		case !has:
			into[keyword] = value
		case keyword == "required":
			into[keyword] = union(list(ours), list(value))
		case keyword == "properties":
			merged := object{}
			maps.Copy(merged, more)
			maps.Copy(merged, first)
			r.lost = r.lost || len(merged) < len(first)+len(more)
			into[keyword] = merged
		case keyword != "description" && !reflect.DeepEqual(ours, value):
			r.lost = true
		}
	}
}

// either returns one schema that takes all that any of the choices takes, apart from null.
func (r *reader) either(choices []any) object {
	r.lost = r.lost || len(choices) > 1
	var flats []object
	for _, choice := range choices {
		if flat := r.flatten(choice); flat["type"] != "null" {
			flats = append(flats, flat)
		}
	}
	if len(flats) == 0 {
		return nil
	}
	merged := flats[0]
	for _, next := range flats[1:] {
		merged = eitherOfTwo(merged, next)
	}
	return merged
}

func eitherOfTwo(a, b object) object {
	merged := object{}
	for keyword, value := range a {
		if reflect.DeepEqual(value, b[keyword]) {
			merged[keyword] = value
		}
	}
	if a["enum"] != nil && b["enum"] != nil {
		merged["enum"] = union(list(a["enum"]), list(b["enum"]))
	}
	if a["type"] != nil && b["type"] != nil && merged["type"] == nil {
		return merged
	}
	if both := slices.DeleteFunc(slices.Clone(list(a["required"])), func(name any) bool { return !contains(list(b["required"]), name) }); len(both) > 0 {
		merged["required"] = both
	}
	first, _ := a["properties"].(object)
	second, _ := b["properties"].(object)
	properties := object{}
	maps.Copy(properties, first)
	for name, schema := range second {
		if earlier, has := first[name]; has && !reflect.DeepEqual(earlier, schema) {
			schema = object{"anyOf": union(choicesOf(earlier), choicesOf(schema))}
		}
		properties[name] = schema
	}
	if len(properties) > 0 {
		merged["properties"] = properties
	}
	return merged
}

func choicesOf(value any) []any {
	if schema, _ := value.(object); len(schema) == 1 && schema["anyOf"] != nil {
		return list(schema["anyOf"])
	}
	return []any{value}
}

func union(a, b []any) []any {
	return slices.Concat(a, slices.DeleteFunc(slices.Clone(b), func(v any) bool { return contains(a, v) }))
}

func contains(values []any, value any) bool {
	return slices.ContainsFunc(values, func(v any) bool { return reflect.DeepEqual(v, value) })
}
