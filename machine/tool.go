package machine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

func (u *unit) tools(tools []schemas.Tool) {
	seen := map[string]bool{}
	for i := range tools {
		t := &tools[i]
		if u.Bad(t) {
			continue
		}
		if codec.Blank(t.Name) || seen[t.Name] {
			u.Errorf(&t.Name, "the tool name %q is empty or taken: give each tool a name of its own", t.Name)
		}
		seen[t.Name] = true
		switch t.Type {
		case "function":
			if codec.Blank(t.Function) {
				u.need(t, &t.Function, "a function tool needs to say which: add function: NAME")
			}
		case "command":
			u.command(t, &t.Command)
		case "mcp":
			u.mcpServer(t)
		case spec.ToolAgent:
			u.agentTool(t)
		}
		u.schema(&t.Parameters)
		u.environment(t.Env)
		u.approval(&t.NeedsApproval)
	}
}

func (u *unit) mcpServer(t *schemas.Tool) {
	switch {
	case u.Has(&t.URL) && u.Has(&t.Command):
		u.Errorf(decode.Key{Of: &t.URL}, "an MCP server has a command or a url, not both: remove one")
	case u.Has(&t.URL):
		u.address(t, &t.URL, "http", "https")
		u.headers(&t.Headers)
	case u.Has(&t.Headers) && u.Has(&t.Command):
		u.Errorf(decode.Key{Of: &t.Headers}, "headers are for a server that has a url: give a program its secrets in env")
	default:
		u.command(t, &t.Command)
	}
	if u.Has(&t.Only) && len(t.Only) == 0 && !u.Bad(&t.Only) {
		u.Errorf(decode.Key{Of: &t.Only}, "only names no tool: list some, or remove it to offer them all")
	}
	for i, name := range t.Only {
		if at := &t.Only[i]; !u.Bad(at) && codec.Blank(name) {
			u.Errorf(at, "this name is empty")
		}
	}
}

func (u *unit) agentTool(t *schemas.Tool) {
	if !u.Has(&t.Agent) {
		u.need(t, &t.Agent, "a tool of type agent needs to say which: add agent: NAME")
	} else if !u.Bad(&t.Agent) && u.check(&t.Agent, naming.CheckCallee("agent name", t.Agent)) {
		u.uses = append(u.uses, use{t.Agent, &t.Agent})
	}
}

// approval leaves true in one spelling, and false as nothing.
func (u *unit) approval(at *string) {
	switch strings.ToLower(strings.TrimSpace(*at)) {
	case "true":
		*at = "true"
	case "false":
		*at = ""
	case "yes", "no", "on", "off", "always", "never":
		u.Errorf(at, "needs_approval takes true, false, or a condition such as arguments.amount > 50")
	default:
		x := &expressions{unit: u, env: expr.NewEnv(expr.Declarations{})}
		x.condition(at, expr.Arguments)
	}
}

// hidden compiles a tool's with. Its templates read the run that calls the agent, whose fields the entry does not know.
func (u *unit) hidden(t *schemas.Tool) map[string]*expr.Tree {
	x := &expressions{unit: u, env: expr.NewEnv(expr.Declarations{Open: true})}
	trees := map[string]*expr.Tree{}
	for _, name := range slices.Sorted(maps.Keys(t.With)) {
		value := new(t.With[name])
		u.Alias(value, decode.Member{Of: &t.With, Name: name})
		if *value == nil && !u.Damaged(value) {
			u.Errorf(decode.Key{Of: value}, "%q has no value: give it one", codec.Cut(name, 80))
		} else if tree := x.tree(value, nil, expr.Start); tree != nil {
			trees[name] = tree
			u.toolReads = append(u.toolReads, fieldsRead{value, tree.Reads().Fields})
		}
	}
	return trees
}

// fieldsRead is a place in a tool's with, and the fields that it reads.
type fieldsRead struct {
	at     any
	fields []string
}

// checkTools holds tools against the machines that they call, and against those that call their agents.
func (l *loader) checkTools() {
	callers := l.callers()
	for _, u := range l.units {
		if u.agent == nil {
			continue
		}
		for i := range u.agent.Tools {
			t := &u.agent.Tools[i]
			called := l.byName[t.Agent]
			if called != nil && called.callee.Machine != nil {
				u.checkMachineTool(t, called.callee.Machine)
			}
			if called != nil && called.agent != nil { // whose description is not in the catalog
				t.Description = cmp.Or(t.Description, called.agent.Description)
			}
		}
		if len(u.toolReads) > 0 {
			u.checkToolReads(above(u, callers))
		}
	}
}

func (u *unit) checkMachineTool(t *schemas.Tool, m *Machine) {
	var takes []string
	for _, f := range m.Fields {
		if f.Input {
			takes = append(takes, f.Name)
		}
	}
	if u.Has(&t.Parameters) && takes != nil {
		u.Errorf(decode.Key{Of: &t.Parameters}, "the parameters of machine %q are its input fields: remove these", m.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(t.With)) {
		// A machine without input fields takes its arguments as an agent does.
		declared := !m.Preset && m.Field(name) != nil
		if slices.Contains(takes, name) || name == spec.ToolInput || takes == nil && !declared {
			continue
		}
		advice := "give that field input: true"
		if !declared {
			advice = decode.Advice(u.Nearest(name, takes), takes)
		}
		u.Errorf(decode.Key{Of: decode.Member{Of: &t.With, Name: name}}, "machine %q has no input field %q: %s", m.Name, codec.Cut(name, 80), advice)
	}
}

// checkToolReads only warns, since a machine in another file may call the agent too.
func (u *unit) checkToolReads(callers []*unit) {
	var machines, declared []string
	for _, caller := range callers {
		if caller.fsm != nil {
			machines = append(machines, caller.callee.Name)
			declared = slices.AppendSeq(declared, maps.Keys(caller.callee.Machine.FieldsByName))
		}
	}
	for _, read := range u.toolReads {
		for _, name := range read.fields {
			if machines == nil || slices.Contains(declared, name) {
				continue
			}
			advice := "declare it"
			if guess := u.Nearest(name, declared); guess != "" {
				advice = decode.Advice(guess, nil)
			}
			u.Warnf(read.at, "the agent is called under %s, with no field %q, so each call would fail: %s", strings.Join(machines, " and "), name, advice)
		}
	}
}

// above returns the definitions that call u, directly or not.
func above(u *unit, callers map[string][]*unit) []*unit {
	found, seen := []*unit{u}, map[*unit]bool{u: true}
	for i := 0; i < len(found); i++ {
		for _, caller := range callers[found[i].callee.Name] {
			if !seen[caller] {
				found, seen[caller] = append(found, caller), true
			}
		}
	}
	return found[1:]
}
