package machine

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/stagebell/stagebell/internal/expr"
)

// shape is schemas that a value meets all of. It leaves out whatever holds only in some cases, so that what
// it rules out can never be there.
type shape []*jsonschema.Schema

// shapeOf returns nil if there are no schemas. Those that are nil are passed over.
func shapeOf(queue ...*jsonschema.Schema) expr.Shape {
	var all shape
	seen := map[*jsonschema.Schema]bool{nil: true}
	for ; len(queue) > 0; queue = queue[1:] {
		if s := queue[0]; !seen[s] {
			all, seen[s] = append(all, s), true
			queue = append(append(queue, s.AllOf...), s.Ref, unlessNull(s.AnyOf), unlessNull(s.OneOf))
		}
	}
	if all == nil {
		return nil
	}
	return all
}

// unlessNull returns the one choice that is more than null, if there is just one.
func unlessNull(choices []*jsonschema.Schema) *jsonschema.Schema {
	choices = slices.DeleteFunc(slices.Clone(choices), func(s *jsonschema.Schema) bool {
		return s.Types != nil && slices.Equal(s.Types.ToStrings(), []string{"null"})
	})
	if len(choices) != 1 {
		return nil
	}
	return choices[0]
}

func (all shape) Members() ([]string, bool) {
	for _, s := range all {
		if s.AdditionalProperties == false && len(s.PatternProperties) == 0 {
			return slices.Sorted(maps.Keys(s.Properties)), true
		}
	}
	return nil, false
}

func (all shape) Member(name string) expr.Shape {
	var parts []*jsonschema.Schema
	for _, s := range all {
		part, named := s.Properties[name]
		if !named && len(s.PatternProperties) == 0 {
			part, _ = s.AdditionalProperties.(*jsonschema.Schema)
		}
		parts = append(parts, part)
	}
	return shapeOf(parts...)
}

func (all shape) Item() expr.Shape {
	var parts []*jsonschema.Schema
	for _, s := range all {
		older, _ := s.Items.(*jsonschema.Schema)
		values, _ := s.AdditionalProperties.(*jsonschema.Schema)
		switch {
		case len(s.PrefixItems)+len(s.Properties)+len(s.PatternProperties) > 0:
		case values == nil:
			parts = append(parts, s.Items2020, older)
		case s.Items2020 == nil && s.Items == nil:
			parts = append(parts, values)
		}
	}
	return shapeOf(parts...)
}
