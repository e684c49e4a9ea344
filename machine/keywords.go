package machine

import (
	"maps"
	"slices"
	"strings"
)

// The keywords of every draft of JSON Schema, by what they hold.
var (
	holdSchemas = strings.Fields(`additionalItems additionalProperties allOf anyOf contains contentSchema else if items not oneOf
		prefixItems propertyNames then unevaluatedItems unevaluatedProperties`)
	holdNamedSchemas = strings.Fields(`$defs definitions dependencies dependentSchemas patternProperties properties`)
	holdValues       = strings.Fields(`$anchor $comment $dynamicAnchor $dynamicRef $id $recursiveAnchor $recursiveRef $ref $schema
		$vocabulary const contentEncoding contentMediaType default dependentRequired deprecated description enum examples
		exclusiveMaximum exclusiveMinimum format id maxContains maximum maxItems maxLength maxProperties minContains minimum
		minItems minLength minProperties multipleOf pattern readOnly required title type uniqueItems writeOnly`)
	keywords = slices.Concat(holdSchemas, holdNamedSchemas, holdValues)
)

// unknownKeywords lists the keys of a schema, or of a list of them, that a validator passes over. Those that begin
// with x- are meant for other readers.
func unknownKeywords(schema any) (unknown []string) {
	parts, _ := schema.([]any)
	parts = slices.Clone(parts)
	keys, _ := schema.(map[string]any)
	for key, value := range keys {
		switch {
		case slices.Contains(holdSchemas, key):
			parts = append(parts, value)
		case slices.Contains(holdNamedSchemas, key):
			named, _ := value.(map[string]any)
			parts = slices.AppendSeq(parts, maps.Values(named))
		case !slices.Contains(holdValues, key) && !strings.HasPrefix(key, "x-"):
			unknown = append(unknown, key)
		}
	}
	for _, part := range parts {
		unknown = append(unknown, unknownKeywords(part)...)
	}
	slices.Sort(unknown)
	return slices.Compact(unknown)
}
