package graph

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/machine"
)

// Mermaid returns a flowchart. Its nodes are numbered, since many names are keywords there.
func Mermaid(m *machine.Machine, marks Marks) string {
	p := newPicture(m, marks)
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	used := map[role]bool{}
	for i, n := range p.nodes {
		shape := "(%s)"
		switch n.role {
		case roleStart, roleEnd, roleFail:
			shape = "([%s])"
		case roleTrigger:
			shape = "[/%s/]"
		case roleDecision:
			shape = "{{%s}}"
		}
		fmt.Fprintf(&b, "  s%d"+shape+":::%sState\n", i, mermaidLabel(n.lines), n.role)
		used[n.role] = true
	}
	for _, e := range p.edges {
		arrow := "-->"
		if e.cause != causeDone {
			arrow = "-.->"
		}
		if len(e.lines) > 0 {
			arrow += "|" + mermaidLabel(e.lines) + "|"
		}
		fmt.Fprintf(&b, "  s%d %s s%d\n", e.from, arrow, e.to)
	}
	for _, r := range slices.Sorted(maps.Keys(used)) {
		fmt.Fprintf(&b, "  classDef %sState fill:%s,stroke:%s,color:%s\n", r, roleColours[r].fill, roleColours[r].border, inkColour)
	}
	for i, n := range p.nodes {
		if colour, width := n.outline(); width > 0 {
			fmt.Fprintf(&b, "  style s%d stroke:%s,stroke-width:%dpx\n", i, colour, width)
		}
	}
	for i, e := range p.edges {
		if e.taken {
			fmt.Fprintf(&b, "  linkStyle %d stroke:%s,stroke-width:3px\n", i, e.colour())
		} else if e.cause != causeDone {
			fmt.Fprintf(&b, "  linkStyle %d stroke:%s,stroke-width:1.5px\n", i, e.colour())
		}
	}
	return b.String()
}

// mermaidSyntax matches what could mean something, even between quotes: as HTML,
// Markdown, mathematics, an icon, a directive, a style, or the statement "direction TB".
var mermaidSyntax = regexp.MustCompile("[\"#&<>`$%\\\\*~\\[]|\\b_+|_+\\b|^[-+]|^\\d+[.)]|direction\\p{Zs}|:[^ ]")

func mermaidLabel(lines []line) string {
	texts := make([]string, len(lines))
	for i, l := range lines {
		texts[i] = mermaidSyntax.ReplaceAllStringFunc(l.text, func(found string) (entities string) {
			for _, c := range found {
				entities += fmt.Sprintf("#%d;", c)
			}
			return entities
		})
		if l.tone == toneName || l.tone == toneNote {
			texts[i] = "<b>" + texts[i] + "</b>"
		}
	}
	return `"` + strings.Join(texts, "<br>") + `"`
}
