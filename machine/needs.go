package machine

import (
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/schemas"
)

// This file has what the mesh must know of an agent's tools: which it may call, which are gated, and what they hide.

func concernsMesh(t *schemas.Tool) bool {
	return t.Agent != "" || len(t.With) > 0 || t.NeedsApproval != ""
}

// storedTools leaves out commands, addresses, and all that is written for the model.
func storedTools(tools []schemas.Tool) (stored []schemas.Tool) {
	for _, t := range tools {
		if concernsMesh(&t) {
			stored = append(stored, schemas.Tool{Name: t.Name, Type: t.Type, Agent: t.Agent, With: t.With, NeedsApproval: t.NeedsApproval})
		}
	}
	return stored
}

// declareTools compiles an entry's tools and calls, and gives them to the unit's callee. Those of a preset go to its model.
func (u *unit) declareTools(a *schemas.Agent) {
	for i := range a.Tools {
		t := &a.Tools[i]
		if u.Bad(t) || !concernsMesh(t) {
			continue
		}
		tool, trees := compiled.Tool{Name: t.Name, Callee: t.Agent, Server: t.Type == "mcp", Source: schemas.JSON(t.With), NeedsApproval: t.NeedsApproval}, u.hidden(t)
		for _, name := range slices.Sorted(maps.Keys(trees)) {
			tool.With = append(tool.With, compiled.Binding{Name: name, Value: trees[name]})
		}
		u.known = append(u.known, tool)
	}
	for i, name := range a.Calls {
		if at := &a.Calls[i]; !u.Bad(at) && u.check(at, naming.CheckCallee("callee", name)) {
			u.known, u.uses = append(u.known, compiled.Tool{Name: name, Callee: name}), append(u.uses, use{name, at})
		}
	}
	if len(a.Calls) > 0 && a.Type == schemas.AgentCommand && !speaksJSON(a) && !u.stored {
		u.Errorf(&a.Calls, "only a program with format json or jsonl can call: add one, or remove calls")
	}
	if u.callee.Machine == nil {
		u.callee.Tools = u.known
	}
}

// needsEntry reports whether a name is used as an agent's tool or among its calls, which the catalog must know.
func (u *unit) needsEntry(used use) bool {
	_, isSubAgent := used.at.(*schemas.SubAgent)
	return u.agent != nil && !isSubAgent
}

// warnUndefined reports a tool's callee that has no entry. That is no error, since the name may have been applied from other files.
func (l *loader) warnUndefined(u *unit, used use) {
	advice := "define it, or give an agent that your own worker serves an entry of type external"
	if guess := u.Nearest(used.name, slices.Sorted(maps.Keys(l.byName))); guess != "" {
		advice = "did you mean " + schemas.JSON(guess) + "?"
	}
	u.Warnf(used.at, "%q is not defined here, so apply refuses this unless the mesh has it already: %s", used.name, advice)
}
