package approval

import (
	"encoding/json"

	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

var textSchema = map[string]any{"type": "string", "description": "Its whole input. It sees nothing else of this conversation."}

// Parameters is the schema that an entry gives a tool's arguments, the model's and an approver's alike. A tool of the
// type agent has a machine's input fields, or else the entry's parameters, or one text.
func Parameters(entry schemas.Tool, terms schemas.ToolTerms) json.RawMessage {
	var properties spec.Ordered[any]
	for _, f := range terms.Fields {
		properties = append(properties, spec.Named[any]{Name: f.Name, Value: fieldtype.Schema(f.Field)})
	}
	required := []string{}
	if properties == nil {
		if entry.Parameters != nil || entry.Agent == "" {
			return entry.Parameters
		}
		properties = spec.Ordered[any]{{Name: spec.ToolInput, Value: textSchema}}
		if len(entry.With) == 0 { // otherwise that may be all that the callee needs
			required = []string{spec.ToolInput}
		}
	}
	return json.RawMessage(schemas.JSON(map[string]any{
		"type": "object", "properties": properties, "required": required, "additionalProperties": false,
	}))
}
