package scenario

import (
	"slices"
	"strconv"

	"github.com/stagebell/stagebell/internal/approval"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// A reply with uses stands for a model that picks a tool. It is one attempt, with the replies that follow it.

// use is a scripted tool call that is under way.
type use struct {
	*Use
	tool      *compiled.Tool
	arguments any
	schema    string // for an edit; empty if only a worker would know it
	// approved and called say how far it has come.
	approved, called bool
}

// The ids of a use's needs are these, and the number of the suspension.
const (
	approvalID = "approval "
	callID     = "call "
)

// beginUse takes a reply that uses a tool.
func (p *play) beginUse(a *attempt) *use {
	given := a.reply.Uses
	arguments, _ := given.Arguments.(map[string]any)
	if arguments == nil {
		arguments = map[string]any{}
	}
	u := &use{Use: given, tool: p.set.Callee(a.Agent).Tool(given.Tool), arguments: arguments, schema: p.schemaOf(a, given.Tool)}
	gate, err := approval.New(u.tool.NeedsApproval)
	u.approved = p.must(given, err) && (gate == nil || !gate.Asks(given.Tool, arguments))
	return u
}

// schemaOf gives the parameters of an attempt's tool, of which the hidden ones are not required.
func (p *play) schemaOf(a *attempt, tool string) string {
	for _, agent := range p.set.Agents {
		i := slices.IndexFunc(agent.Tools, func(t schemas.Tool) bool { return t.Name == tool })
		if agent.ID != a.Agent || i < 0 {
			continue
		}
		parsed, _ := codec.ParseJSON(approval.Parameters(agent.Tools[i], a.Tools[tool]))
		if schema, known := parsed.(map[string]any); known {
			if required, has := schema["required"].([]any); has {
				schema["required"] = slices.DeleteFunc(required, func(name any) bool { return p.set.Callee(a.Agent).Tool(tool).Hides(codec.Text(name)) })
			}
			return codec.JSON(schema)
		}
	}
	return ""
}

// need returns what a use waits for next, or nil if it is over.
func (u *use) need(a *attempt) *schemas.Need {
	arguments := schemas.Value{Inline: u.arguments}
	switch {
	case !u.approved:
		return &schemas.Need{ID: approvalID + strconv.Itoa(a.Resumed), Tool: u.Tool, Arguments: arguments, Schema: u.schema}
	case u.tool.Callee != "" && !u.called:
		return &schemas.Need{ID: callID + strconv.Itoa(a.Resumed), Call: u.Tool, Arguments: arguments}
	}
	return nil
}

// resumeUse takes the outcome that an attempt has come back with, and reports whether its tool is still to run.
func (p *play) resumeUse(a *attempt, u *use) (goesOn bool) {
	for _, o := range a.Outcomes {
		switch {
		case u.approved:
			u.called = true
		case o.Approved:
			u.approved, u.arguments = true, p.load(o.Value)
		default:
			p.endUse(u, false)
			return false
		}
	}
	if u.need(a) != nil {
		return true
	}
	p.endUse(u, u.arguments)
	return false
}

// endUse compares what a tool has run with, or false, with what the test expects.
func (p *play) endUse(u *use, ran any) {
	if p.file.Has(&u.Ran) {
		p.compareValues(&u.Ran, "what "+u.Tool+" ran with", u.Ran, ran)
	}
}

// nameOf is what a test calls a field that a run waits for. An approval goes by the name of its tool.
func nameOf(w schemas.Waiting) string {
	if w.Type == schemas.TypeApproval {
		return w.Tool
	}
	return w.Field
}

func (c checker) use(agent string, r *Response) {
	c.given(&r.Uses, "uses", r.Uses == nil)
	u := r.Uses
	if u == nil {
		return
	}
	if r.Output != nil || r.Data != nil || r.Set != nil || r.Error != nil {
		c.file.Errorf(&r.Uses, "a reply that uses a tool has no result: give that in the next reply")
	}
	c.plain(&u.Arguments, &u.Ran)
	if _, isMap := u.Arguments.(map[string]any); u.Arguments != nil && !isMap {
		c.file.Errorf(&u.Arguments, "a tool's arguments are a mapping")
	}
	if _, isMap := u.Ran.(map[string]any); c.file.Has(&u.Ran) && !isMap && u.Ran != false {
		c.file.Errorf(&u.Ran, "ran takes the arguments that the tool must run with, or false")
	}
	if callee := c.set.Callee(agent); callee.Tool(u.Tool) == nil {
		var names []string
		for i := 0; callee != nil && i < len(callee.Tools); i++ {
			names = append(names, callee.Tools[i].Name)
		}
		c.known(&u.Tool, "tool with needs_approval, with or an agent", u.Tool, names)
	}
}
