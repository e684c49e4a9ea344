package local

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Pick returns what has the name or, with no name, the one machine that no other calls. What the
// extra paths define is there to be called, and is picked only if nothing else can be.
func Pick(set *machine.Set, name string, extra []string) (*compiled.Callee, error) {
	if name != "" {
		if callee := set.Callee(name); callee != nil {
			return callee, nil
		}
		return nil, fmt.Errorf("the files define no machine %s; they have %s", name, names(set.Callees))
	}
	roots := set.Roots()
	if len(roots) > 1 && len(extra) > 0 {
		if added, _ := machine.Load(extra...); added != nil {
			own := slices.DeleteFunc(slices.Clone(roots), func(c *compiled.Callee) bool { return added.Callee(c.Name) != nil })
			if len(own) > 0 {
				roots = own
			}
		}
	}
	switch {
	case len(set.Callees) == 0:
		return nil, errors.New("the files define nothing to run")
	case len(roots) > 1:
		return nil, fmt.Errorf("more than one could be run: choose with --machine among %s", names(roots))
	}
	return roots[0], nil
}

// Needed leaves out the agents with settings that a run of root can never call, so that their keys and variables are not asked for.
func Needed(set *machine.Set, root *compiled.Callee) []schemas.Agent {
	reached := map[string]bool{}
	for queue := []string{root.Name}; len(queue) > 0; queue = queue[1:] {
		if callee := set.Callee(queue[0]); callee != nil && !reached[callee.Name] {
			reached[callee.Name] = true
			queue = append(queue, callee.Callees()...)
		}
	}
	return slices.DeleteFunc(slices.Clone(set.Agents), func(a schemas.Agent) bool {
		return (a.Type != schemas.AgentCommand || len(a.Env) > 0) && !reached[a.ID]
	})
}

func names(callees []*compiled.Callee) string {
	list := make([]string, len(callees))
	for i, callee := range callees {
		list[i] = callee.Name
	}
	return codec.Cut(strings.Join(list, ", "), 1000)
}

// CheckAnswers refuses an answer that no state would ever take, before any work is done for it.
func CheckAnswers(set *machine.Set, answers map[string]string) error {
	wanted, gated := map[string]bool{}, map[string]bool{}
	for _, callee := range set.Callees {
		for _, tool := range callee.Tools {
			gated[tool.Name] = gated[tool.Name] || tool.NeedsApproval != ""
		}
		if callee.Machine == nil {
			continue
		}
		for _, state := range callee.Machine.States {
			for _, requirement := range state.Requires {
				if requirement.From != schemas.FromAgent {
					wanted[requirement.Field.Name] = true
				}
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(answers)) {
		if field := key[strings.LastIndex(key, ".")+1:]; !wanted[field] && !spec.IsQuestion(field) {
			if gated[field] {
				return fmt.Errorf("%s is a tool, and each of its calls is approved by a field of its own: run without this answer, and give the field that is then shown", field)
			}
			return fmt.Errorf("no state requires %s from a user or an event; the fields that can be answered are [%s]",
				field, strings.Join(slices.Sorted(maps.Keys(wanted)), ", "))
		}
	}
	return nil
}
