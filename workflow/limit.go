package workflow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// limit is that of an agent which the workflow serves, and the state that sets it.
type limit struct {
	schemas.Limit
	place place
}

// limit gives a state's Limit to each agent that it calls and that the workflow serves.
func (b stateBuild) limit(decl *spec.StateSpec) {
	s, names := b.state, []string{decl.Call}
	if s.Limit == (schemas.Limit{}) {
		return
	}
	for _, branch := range decl.Parallel {
		names = append(names, branch.Call)
	}
	for _, r := range decl.Requires {
		names = append(names, r.From.Agent)
	}
	for _, work := range s.work {
		names = append(names, work.choices...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return b.handlers[name] == nil })
	if len(names) == 0 {
		b.report(s.place, "state %s has a Limit, but calls no function and no agent that the workflow serves: put it in the agent's own entry", s.name)
	}
	for _, name := range names {
		if other, set := b.limits[name]; set && other.Limit != s.Limit {
			b.report(s.place, "state %s gives %s another Limit than line %d does: an agent has one, over all its calls", s.name, name, other.place.line)
		}
		b.limits[name] = limit{s.Limit, s.place}
	}
}

// limitEntry stands for the hash of an entry that only holds a state's limit. So a later build can tell it from one
// that an operator has applied, and lift it.
const limitEntry = "workflow"

func (b *build) limitFiles() (files []machine.File) {
	for _, name := range slices.Sorted(maps.Keys(b.limits)) {
		l := b.limits[name]
		origin := func(string, string) (string, int) { return l.place.file, l.place.line }
		files = append(files, machine.File{Name: fmt.Sprint(name, "#limit"), Data: []byte(limitSource(name, l.Limit).Text), Origin: origin})
	}
	return files
}

func limitSource(name string, l schemas.Limit) schemas.Source {
	text, _ := spec.Definition{Agents: []schemas.Agent{{ID: name, Type: schemas.AgentExternal, Limit: l}}}.Canonical() // it has no user's value
	return schemas.Source{Name: name, Language: schemas.Language, Text: string(text), Entry: limitEntry}
}
