package machine

import (
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// attach returns the blob fields that a list names.
func (c *compiler) attach(names []string) (fields []*compiled.Field) {
	for i := range names {
		switch f := c.field(&names[i]); {
		case f == nil || c.untyped[f] || f.Name != names[i]:
		case f.Type != schemas.TypeBlob:
			c.Errorf(&names[i], "only a blob can be attached, and field %q is of type %s: make it a blob, or put it in input", f.Name, f.Type)
		case slices.Contains(fields, f):
			c.Warnf(&names[i], "field %q is attached twice, and is sent once: remove one", f.Name)
		default:
			fields, f.Attached = append(fields, f), true
		}
	}
	return fields
}

// checkAttach looks at whom a list of fields is sent to, if that is in the same set.
func (c *compiler) checkAttach(at *[]string, callee string) {
	u := c.loader.byName[callee]
	switch {
	case u == nil || len(*at) == 0:
	case u.fsm != nil:
		c.Errorf(at, "attach is for a model agent, and %q is a machine: pass the blob in with, and attach it there", callee)
	case u.agent.Model != nil && u.agent.Guardrails != nil && len(u.agent.Guardrails.Input) > 0:
		c.Warnf(at, "the input guardrails of %q read only text, so what is in an image or a PDF passes them unseen", callee)
	case speaksJSON(u.agent):
	case u.agent.Type != "" && u.agent.Model == nil && u.callee.Machine == nil && u.agent.Type != schemas.AgentReact:
		c.Errorf(at, "attach is for a model agent, and %q is of type %s: to send it a blob, write input: \"{{ context.%s }}\"", callee, u.agent.Type, (*at)[0])
	}
}
