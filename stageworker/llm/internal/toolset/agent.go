package toolset

import (
	"cmp"

	"github.com/stagebell/stagebell/internal/approval"
	"github.com/stagebell/stagebell/schemas"
)

// agentTool leaves it to the coordinator to add the hidden arguments, and to make an input of arguments that are no fields.
func agentTool(entry schemas.Tool, terms schemas.ToolTerms) (t Tool) {
	t.Name, t.Description, t.Parameters = entry.Name, cmp.Or(entry.Description, terms.Description), approval.Parameters(entry, terms)
	t.Need = func(arguments map[string]any) schemas.Need {
		need := schemas.Need{Call: entry.Name, Arguments: schemas.Value{Inline: arguments}}
		if len(terms.Fields) > 0 {
			need.Input.Inline = schemas.JSON(arguments)
		}
		return need
	}
	return t
}
