package compiled

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/spec"
)

// Tool is what the mesh knows of one of an agent's tools, or of a name in its calls.
type Tool struct {
	Name string
	// Callee is set if the agent may call that by this name, when it suspends.
	Callee string
	// Server means that it stands for all the tools of an MCP server.
	Server bool
	// With has the arguments that its worker cannot choose, and Source is their JSON as it was written.
	With   []Binding
	Source string
	// NeedsApproval is the condition's text. Only the worker evaluates it.
	NeedsApproval string
}

// Hides reports whether an argument is one of With.
func (t *Tool) Hides(argument string) bool {
	return t != nil && slices.ContainsFunc(t.With, func(b Binding) bool { return b.Name == argument })
}

// Tool returns the named tool, or nil. The callee may be nil.
func (c *Callee) Tool(name string) *Tool {
	for i := 0; c != nil && i < len(c.Tools); i++ {
		if c.Tools[i].Name == name {
			return &c.Tools[i]
		}
	}
	return nil
}

// EntryOf is [Callee.Tool], but also knows the tools of an MCP server as its entry's.
func (c *Callee) EntryOf(name string) *Tool {
	entry := c.Tool(name)
	for i := 0; entry == nil && c != nil && i < len(c.Tools); i++ {
		if c.Tools[i].Server && strings.HasPrefix(name, c.Tools[i].Name+spec.ToolSeparator) {
			entry = &c.Tools[i]
		}
	}
	return entry
}

// Gated reports whether a worker that ignored the agent's tools would run one unapproved, or with arguments that
// are not its to choose. The callee may be nil.
func (c *Callee) Gated() bool {
	return c != nil && slices.ContainsFunc(c.Tools, func(t Tool) bool { return t.NeedsApproval != "" || t.With != nil })
}

// Callees returns, sorted, the names that a machine or an agent may call. The callee may be nil.
func (c *Callee) Callees() (names []string) {
	switch {
	case c == nil:
		return nil
	case c.Machine != nil:
		return c.Machine.Callees()
	}
	for _, t := range c.Tools {
		if t.Callee != "" {
			names = append(names, t.Callee)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// reads is what [Callee.ToolReads] has last found.
type reads struct {
	catalog uint64
	fields  []string
}

// ToolReads returns, sorted, the fields that the tools at and beneath the callee read. Find gives the definitions of a
// version of the catalog, which for any but 0 are always the same.
func (c *Callee) ToolReads(catalog uint64, find func(name string) (*Callee, error)) (fields []string, _ error) {
	if last := c.reads.Load(); last != nil && last.catalog == catalog && catalog != 0 {
		return last.fields, nil
	}
	seen := map[string]bool{c.Name: true}
	for queue := []*Callee{c}; len(queue) > 0; queue = queue[1:] {
		for _, t := range queue[0].Tools {
			for _, b := range t.With {
				fields = append(fields, b.Value.Reads().Fields...)
			}
		}
		for _, name := range queue[0].Callees() {
			next, err := find(name)
			if err != nil {
				return nil, err
			}
			if next != nil && !seen[name] {
				queue, seen[name] = append(queue, next), true
			}
		}
	}
	slices.Sort(fields)
	fields = slices.Compact(fields)
	c.reads.Store(&reads{catalog, fields})
	return fields, nil
}
