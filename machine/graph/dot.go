package graph

import (
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/machine"
)

var dotStyles = map[cause]string{causeDone: "solid", causeTimer: "dotted", causeError: "dashed", causeMessage: "dashed"}

// DOT returns a graph for Graphviz, whose nodes have the names of the states.
func DOT(m *machine.Machine, marks Marks) string {
	p := newPicture(m, marks)
	id := func(i int) string {
		if i == 0 {
			return `"(start)"` // no state can have this name
		} else if p.nodes[i].role == roleTrigger {
			return dotString("(trigger " + p.nodes[i].name + ")")
		}
		return dotString(p.nodes[i].name)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "digraph %s {\n", dotString(m.Name))
	fmt.Fprintf(&b, "  node [shape=box, style=\"rounded,filled\", margin=\"0.2,0.1\", fontname=Helvetica, fontsize=11, fontcolor=%q];\n", inkColour)
	b.WriteString("  edge [fontname=Helvetica, fontsize=10, arrowsize=0.7];\n")
	for i, n := range p.nodes {
		colours := roleColours[n.role]
		var more string
		if colour, width := n.outline(); width > 0 {
			colours.border, more = colour, fmt.Sprintf(", penwidth=%d", width)
		}
		switch n.role {
		case roleStart:
			more += ", shape=oval"
		case roleTrigger:
			more += ", style=filled"
		case roleEnd, roleFail:
			more += ", peripheries=2"
		}
		fmt.Fprintf(&b, "  %s [label=%s, fillcolor=%q, color=%q%s];\n", id(i), dotLabel(n.lines), colours.fill, colours.border, more)
	}
	for _, e := range p.edges {
		fmt.Fprintf(&b, "  %s -> %s [style=%s, color=%q", id(e.from), id(e.to), dotStyles[e.cause], e.colour())
		if len(e.lines) > 0 {
			fmt.Fprintf(&b, ", label=%s", dotLabel(e.lines))
		}
		if e.taken {
			b.WriteString(", penwidth=2.5")
		}
		b.WriteString("];\n")
	}
	b.WriteString("}\n")
	return b.String()
}

// Graphviz reads HTML's entities in plain strings too.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;", "\n", `\n`)

func dotString(text string) string { return `"` + dotEscaper.Replace(text) + `"` }

func dotLabel(lines []line) string {
	texts := make([]string, len(lines))
	for i, l := range lines {
		texts[i] = l.text
	}
	return dotString(strings.Join(texts, "\n"))
}
