package toolset

import (
	"cmp"
	"encoding/json"

	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

var textSchema = map[string]any{"type": "string", "description": "Its whole input. It sees nothing else of this conversation."}

// agentTool gives a machine its input fields for parameters, and anything else those of the entry, or one text.
// The coordinator adds the hidden arguments, and makes an input of the arguments where they are no fields.
func agentTool(entry schemas.Tool, terms schemas.ToolTerms) (t Tool) {
	t.Name, t.Description, t.Parameters = entry.Name, cmp.Or(entry.Description, terms.Description), entry.Parameters
	t.Need = func(arguments map[string]any) schemas.Need {
		need := schemas.Need{Call: entry.Name, Arguments: schemas.Value{Inline: arguments}}
		if len(terms.Fields) > 0 {
			need.Input.Inline = schemas.JSON(arguments)
		}
		return need
	}
	var properties spec.Ordered[any]
	for _, f := range terms.Fields {
		properties = append(properties, spec.Named[any]{Name: f.Name, Value: fieldtype.Schema(f.Field)})
	}
	required := []string{}
	if properties == nil {
		if entry.Parameters != nil {
			return t
		}
		properties = spec.Ordered[any]{{Name: spec.ToolInput, Value: textSchema}}
		if len(entry.With) == 0 { // otherwise that may be all that the callee needs
			required = []string{spec.ToolInput}
		}
	}
	t.Parameters = json.RawMessage(schemas.JSON(map[string]any{
		"type": "object", "properties": properties, "required": required, "additionalProperties": false,
	}))
	return t
}
