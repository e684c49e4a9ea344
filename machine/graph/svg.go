package graph

import (
	"cmp"
	_ "embed"
	"fmt"
	"html"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph/internal/layout"
)

//go:embed graph.css
var stylesheet string

// Stylesheet returns the CSS that [InlineSVG] needs. It follows the reader's light or dark scheme, and
// all its classes begin with "sb-".
func Stylesheet() string { return stylesheet }

// SVG returns a standalone image. It fails, quickly, only for a machine that is too large to lay out.
func SVG(m *machine.Machine, marks Marks) (string, error) {
	return svg(m, marks, "<style>\n"+stylesheet+"</style>\n")
}

// InlineSVG is [SVG] as an element for a page that links to the [Stylesheet]. It has no styles, scripts
// or ids, so a strict content security policy allows it. Each state's group has its name in data-state.
func InlineSVG(m *machine.Machine, marks Marks) (string, error) { return svg(m, marks, "") }

// Text is monospaced, so that it can be measured without the reader's fonts. These go with the stylesheet.
const (
	columnTenths     = 75 // of a pixel: the widest of the usual fonts, at 12px
	nameColumnTenths = 87 // at 14px
	lineHeight       = 17
	nameHeight       = 20
	arrowLength      = 8
	cornerRadius     = 8
)

var (
	nodePadding  = layout.Size{W: 14, H: 9}
	labelPadding = layout.Size{W: 7, H: 3}
)

func svg(m *machine.Machine, marks Marks, style string) (string, error) {
	p := newPicture(m, marks)
	d, err := p.arrange()
	if err != nil {
		return "", fmt.Errorf("%s: %w as SVG: its states, and its edges once for each row that they pass, come to more than %d; Mermaid and DOT have no such limit",
			m.Name, err, layout.MaxCells)
	}
	var b strings.Builder
	name := html.EscapeString(m.Name)
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" class="sb-graph%s" width="%d" height="%d" viewBox="0 0 %[2]d %[3]d" role="group" aria-label="%s">`+"\n",
		class(p.traced, "traced"), d.W, d.H, name)
	fmt.Fprintf(&b, "<title>%s</title>\n%s", name, style)
	fmt.Fprintf(&b, `<rect class="sb-paper" width="%d" height="%d" rx="8"/>`+"\n", d.W, d.H)
	for i, n := range p.nodes {
		drawNode(&b, n, d.Nodes[i])
	}
	for i, e := range p.edges {
		drawEdge(&b, e, d.Routes[i])
	}
	b.WriteString("</svg>\n")
	return b.String(), nil
}

func (p *picture) arrange() (*layout.Drawing, error) {
	nodes, edges := make([]layout.Size, len(p.nodes)), make([]layout.Edge, len(p.edges))
	for i, n := range p.nodes {
		nodes[i] = measure(n.lines, nodePadding)
	}
	for i, e := range p.edges {
		aside := e.cause != causeDone || p.nodes[e.to].role == roleFail
		edges[i] = layout.Edge{From: e.from, To: e.to, Label: measure(e.lines, labelPadding), Aside: aside}
	}
	return layout.Arrange(nodes, edges)
}

func (l line) size() layout.Size {
	if l.tone == toneName {
		return layout.Size{W: uniseg.StringWidth(l.text) * nameColumnTenths / 10, H: nameHeight}
	}
	return layout.Size{W: uniseg.StringWidth(l.text) * columnTenths / 10, H: lineHeight}
}

func measure(lines []line, padding layout.Size) (size layout.Size) {
	if len(lines) == 0 {
		return size
	}
	for _, l := range lines {
		own := l.size()
		size = layout.Size{W: max(size.W, own.W), H: size.H + own.H}
	}
	return layout.Size{W: size.W + 2*padding.W, H: size.H + 2*padding.H}
}

func class(applies bool, name string) string {
	if applies {
		return " sb-" + name
	}
	return ""
}

func drawNode(b *strings.Builder, n node, box layout.Rect) {
	fmt.Fprintf(b, `<g class="sb-node sb-%s%s"`, n.role, class(n.Visited, "visited")+class(n.Current, "current")+class(n.Failed, "failed"))
	if n.role != roleStart && n.role != roleTrigger {
		fmt.Fprintf(b, ` data-state="%s"`, html.EscapeString(n.name))
	}
	b.WriteString(">")
	radius := 6
	if n.role == roleStart || n.role == roleEnd || n.role == roleFail {
		radius = 16
	}
	if n.Current || n.Failed {
		drawRect(b, "halo", box, radius)
	}
	drawRect(b, "box", box, radius)
	drawLines(b, n.lines, box)
	b.WriteString("</g>\n")
}

func drawEdge(b *strings.Builder, e edge, route layout.Route) {
	points := route.Points
	tip := points[len(points)-1]
	back := toward(tip, points[len(points)-2], arrowLength)
	fmt.Fprintf(b, `<g class="sb-edge sb-%s%s"><path class="sb-line" d="M%d %d`, e.cause, class(e.taken, "taken"), points[0].X, points[0].Y)
	for i := 1; i+1 < len(points); i++ {
		before, at, after := points[i-1], points[i], points[i+1]
		radius := min(cornerRadius, distance(before, at)/2, distance(at, after)/2)
		from, to := toward(at, before, radius), toward(at, after, radius)
		fmt.Fprintf(b, "L%d %dQ%d %d %d %d", from.X, from.Y, at.X, at.Y, to.X, to.Y)
	}
	wing := layout.Point{X: (back.Y - tip.Y) / 2, Y: (back.X - tip.X) / 2}
	fmt.Fprintf(b, `L%d %d"/><path class="sb-arrow" d="M%d %dL%d %dL%d %dZ"/>`,
		back.X, back.Y, tip.X, tip.Y, back.X+wing.X, back.Y+wing.Y, back.X-wing.X, back.Y-wing.Y)
	if len(e.lines) > 0 {
		drawRect(b, "label", route.Label, 5)
		drawLines(b, e.lines, route.Label)
	}
	b.WriteString("</g>\n")
}

// toward and distance are for points that share an x or a y.
func toward(from, to layout.Point, by int) layout.Point {
	return layout.Point{X: from.X + by*cmp.Compare(to.X, from.X), Y: from.Y + by*cmp.Compare(to.Y, from.Y)}
}

func distance(a, b layout.Point) int { return max(a.X-b.X, b.X-a.X, a.Y-b.Y, b.Y-a.Y) }

func drawRect(b *strings.Builder, class string, r layout.Rect, radius int) {
	fmt.Fprintf(b, `<rect class="sb-%s" x="%d" y="%d" width="%d" height="%d" rx="%d"/>`, class, r.X, r.Y, r.W, r.H, radius)
}

func drawLines(b *strings.Builder, lines []line, box layout.Rect) {
	y := box.Y + (box.H-measure(lines, layout.Size{}).H)/2
	for _, l := range lines {
		y += l.size().H
		fmt.Fprintf(b, `<text class="sb-%s" x="%d" y="%d" xml:space="preserve">%s</text>`, l.tone, box.X+box.W/2, y-5, html.EscapeString(l.text))
	}
}
