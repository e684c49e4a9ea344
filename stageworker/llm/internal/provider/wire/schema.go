package wire

import (
	"encoding/json"
	"slices"
)

// Fit is how far a reply's schema is within what providers can enforce. Each level includes those below.
// A schema is never changed to fit, since the reply would then be held to one that nobody wrote.
type Fit int

// The levels.
const (
	Unfit  Fit = iota
	Plain      // an object described with common keywords: OpenAI as a hint, and servers that compile grammars
	Closed     // no bounds and no additional properties: Anthropic
	Strict     // every property required: OpenAI's strict mode
)

const maxSchemaDepth = 10

// FitOf judges a reply's schema.
func FitOf(schema json.RawMessage) Fit {
	var root map[string]any
	if json.Unmarshal(schema, &root) != nil || root["type"] != "object" || root["anyOf"] != nil || root["enum"] != nil {
		return Unfit
	}
	return fitOf(root, 1)
}

func fitOf(value any, depth int) Fit {
	schema, _ := value.(map[string]any)
	if depth > maxSchemaDepth || schema["type"] == nil && schema["anyOf"] == nil {
		return Unfit
	}
	fit := Strict
	for keyword, value := range schema {
		list, _ := value.([]any)
		switch keyword {
		case "type", "title", "description", "properties", "required", "additionalProperties", "items":
		case "enum":
			for _, choice := range list {
				switch choice.(type) {
				case map[string]any, []any:
					return Unfit
				}
			}
		case "anyOf":
			for _, choice := range list {
				fit = min(fit, fitOf(choice, depth+1))
			}
		case "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength":
			fit = min(fit, Plain)
		default:
			return Unfit
		}
	}
	types, _ := schema["type"].([]any)
	types = append(types, schema["type"])
	if slices.Contains(types, "array") {
		fit = min(fit, fitOf(schema["items"], depth+1))
	}
	if slices.Contains(types, "object") {
		fit = min(fit, objectFit(schema, depth))
	}
	return fit
}

func objectFit(schema map[string]any, depth int) Fit {
	properties, _ := schema["properties"].(map[string]any)
	required, _ := schema["required"].([]any)
	fit := Strict
	switch additional := schema["additionalProperties"]; {
	case len(properties) == 0: // a grammar would allow only {}
		return Unfit
	case additional == nil:
		fit = Plain
	case additional != false:
		return Unfit
	}

	for _, name := range required {
		if name, _ := name.(string); properties[name] == nil {
			return Unfit
		}
	}
	if len(required) < len(properties) {
		fit = min(fit, Closed)
	}
	for _, property := range properties {
		fit = min(fit, fitOf(property, depth+1))
	}
	return fit
}
