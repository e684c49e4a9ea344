package toolset

import (
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/approval"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// Tool is one of a set's tools, for one call of the agent. Its Parameters are the model's part of them.
type Tool struct {
	tool.Tool
	// Need is set in place of Run for a tool that is a call on the mesh. It leaves the ID to its caller.
	Need func(arguments map[string]any) schemas.Need

	own    string // its name on its server, or else its entry's
	gates  []*approval.Gate
	hidden []string
}

// Terms are what a run says of one entry.
type Terms struct {
	schemas.ToolTerms
	// Hidden is With, loaded.
	Hidden map[string]any
}

// NeedsApproval reports whether a person must allow a call with these arguments.
func (t *Tool) NeedsApproval(arguments map[string]any) bool {
	return slices.ContainsFunc(t.gates, func(g *approval.Gate) bool { return g.Asks(t.own, arguments) })
}

// Bound reports whether the tool has a gate or hidden arguments.
func (t *Tool) Bound() bool { return len(t.gates)+len(t.hidden) > 0 }

// Visible returns the arguments without any that a tool could take for a hidden one.
func (t *Tool) Visible(arguments map[string]any) map[string]any {
	visible := maps.Clone(arguments)
	maps.DeleteFunc(visible, func(key string, _ any) bool {
		return slices.ContainsFunc(t.hidden, func(name string) bool { return approval.Folded(name) == approval.Folded(key) })
	})
	return visible
}
