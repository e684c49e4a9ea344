package graph_test

import (
	"encoding/xml"
	"fmt"
	"image"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph"
)

// drawing is an SVG read back, so that what is checked is what a viewer gets.
type drawing struct {
	Width  int     `xml:"width,attr"`
	Height int     `xml:"height,attr"`
	Groups []group `xml:"g"`
}

type group struct {
	Class string `xml:"class,attr"`
	State string `xml:"data-state,attr"`
	Rects []struct {
		X int `xml:"x,attr"`
		Y int `xml:"y,attr"`
		W int `xml:"width,attr"`
		H int `xml:"height,attr"`
	} `xml:"rect"`
	Paths []struct {
		D string `xml:"d,attr"`
	} `xml:"path"`
	Texts []struct {
		Class string `xml:"class,attr"`
		X     int    `xml:"x,attr"`
		Y     int    `xml:"y,attr"`
		Text  string `xml:",chardata"`
	} `xml:"text"`
}

func draw(t *testing.T, m *machine.Machine, marks graph.Marks) (d drawing) {
	t.Helper()
	svg, err := graph.SVG(m, marks)
	if err == nil {
		err = xml.Unmarshal([]byte(svg), &d)
	}
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func (g group) box() image.Rectangle {
	if len(g.Rects) == 0 {
		return image.Rectangle{}
	}
	r := g.Rects[0]
	return image.Rect(r.X, r.Y, r.X+r.W, r.Y+r.H)
}

func (g group) text() string {
	var lines []string
	for _, line := range g.Texts {
		lines = append(lines, line.Text)
	}
	return strings.Join(lines, "\n")
}

var corner = regexp.MustCompile(`(?:^M|Q)(-?\d+) (-?\d+)`)

// corners runs from an edge's start to the tip of its arrow.
func (g group) corners() (points []image.Point) {
	for _, path := range g.Paths {
		for _, match := range corner.FindAllStringSubmatch(path.D, -1) {
			x, _ := strconv.Atoi(match[1])
			y, _ := strconv.Atoi(match[2])
			points = append(points, image.Pt(x, y))
		}
	}
	return points
}

// generate makes machines with self-loops, back edges, parallel edges, unreachable states and wide labels.
func generate(t *testing.T, random *rand.Rand) (*machine.Machine, graph.Marks) {
	words := []string{"ok", "a long run of small words", "承認されるまで待ってください", "🙂🙂", strings.Repeat("W", 50)}
	word := func() string { return words[random.IntN(len(words))] }
	names := make([]string, 1+random.IntN(14))
	for i := range names {
		names[i] = fmt.Sprintf("s%d%s", i, strings.Repeat("-name", random.IntN(4)*random.IntN(4)))
	}
	edges := func(most int, timed bool) string {
		var list []string
		for range random.IntN(most + 1) {
			e := "toState: " + names[random.IntN(len(names))]
			if random.IntN(3) > 0 {
				e += fmt.Sprintf(`, guards: ["input == '%s %s'"]`, word(), word())
			}
			if timed && random.IntN(4) == 0 {
				e += ", after: 90s"
			}
			list = append(list, "{"+e+"}")
		}
		return "[" + strings.Join(list, ",") + "]"
	}
	var states strings.Builder
	for _, name := range names {
		if random.IntN(5) == 0 {
			fmt.Fprintf(&states, "%s: {terminal: true, fail: %s},", name, word())
		} else {
			fmt.Fprintf(&states, "%s: {call: a, input: x, transitions: %s, onError: %s},", name, edges(4, true), edges(2, false))
		}
	}
	m := compile(t, fmt.Sprintf("fsm: {name: m, initialState: %s, states: {%s}}", names[0], &states))
	marks := graph.Marks{States: map[string]graph.StateMark{}, Edges: map[graph.Edge]int{}}
	for _, s := range m.States {
		if random.IntN(3) == 0 {
			marks.States[s.Name] = graph.StateMark{Visited: true, Current: true, Note: word()}
			for _, e := range s.Transitions {
				marks.Edges[graph.Edge{From: s.Name, ID: e.ID, To: e.To.Name}] = random.IntN(3)
			}
		}
	}
	return m, marks
}

func TestNothingHidesAnything(t *testing.T) {
	t.Parallel()
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m, marks := generate(t, rand.New(rand.NewPCG(seed, 0)))
			d := draw(t, m, marks)
			checkBoxes(t, d)
			checkLines(t, d)
			checkEnds(t, d, m)
			if seed%10 == 0 && fmt.Sprint(draw(t, m, marks)) != fmt.Sprint(d) {
				t.Error("a second drawing differs")
			}
		})
	}
}

func checkBoxes(t *testing.T, d drawing) {
	for i, g := range d.Groups {
		if g.box().Empty() {
			continue
		}
		if !g.box().In(image.Rect(0, 0, d.Width, d.Height).Inset(6)) {
			t.Errorf("%q is off the page", g.text())
		}
		for _, other := range d.Groups[:i] {
			if g.box().Inset(-4).Overlaps(other.box()) {
				t.Errorf("%q touches %q", g.text(), other.text())
			}
		}
		for _, line := range g.Texts {
			size, ems := 12.0, 0.0
			if line.Class == "sb-name" {
				size = 14
			}
			for _, c := range line.Text {
				ems += 0.61
				if c > unicode.MaxLatin1 {
					ems += 0.61
				}
			}
			half := int(size * ems / 2)
			if ink := image.Rect(line.X-half, line.Y-int(size), line.X+half, line.Y+3); !ink.In(g.box()) || ink.Dx() > 300 {
				t.Errorf("%q takes %v, in a box of %v", line.Text, ink, g.box())
			}
		}
	}
}

// checkLines lets edges meet only where they cross at right angles, clear of the ends of both strokes.
func checkLines(t *testing.T, d drawing) {
	type stroke struct {
		image.Rectangle
		edge int
	}
	var strokes []stroke
	for i, g := range d.Groups {
		points, labelled := g.corners(), g.box().Empty() || g.Paths == nil
		for k := 1; k < len(points); k++ {
			line := image.Rectangle{points[k-1], points[k]}.Canon()
			if (line.Dx() == 0) == (line.Dy() == 0) || !line.Inset(-2).In(image.Rect(0, 0, d.Width, d.Height)) {
				t.Fatalf("edge %d has the stroke %v", i, line)
			}
			s := stroke{line.Inset(-2), i}
			for j, other := range d.Groups {
				box := other.box()
				if other.Paths == nil && (k == 1 && onBorder(points[0], box) || k == len(points)-1 && onBorder(points[k], box)) {
					box = box.Inset(2)
				}
				if j == i {
					labelled = labelled || s.Overlaps(box)
				} else if s.Overlaps(box) {
					t.Errorf("edge %d runs over %q", i, other.text())
				}
			}
			for _, other := range strokes {
				if other.edge != i && s.Overlaps(other.Rectangle) && !crosses(s.Rectangle, other.Rectangle) && !crosses(other.Rectangle, s.Rectangle) {
					t.Errorf("edges %d and %d run together, at %v and %v", i, other.edge, s.Rectangle, other.Rectangle)
				}
			}
			strokes = append(strokes, s)
		}
		if !labelled {
			t.Errorf("%q is not on its edge", g.text())
		}
	}
}

func crosses(across, down image.Rectangle) bool {
	return across.Min.X < down.Min.X && down.Max.X < across.Max.X && down.Min.Y < across.Min.Y && across.Max.Y < down.Max.Y
}

func onBorder(p image.Point, box image.Rectangle) bool {
	onLine := func(at, low, high int) bool { return at == low || at == high }
	return onLine(p.X, box.Min.X, box.Max.X) && box.Min.Y < p.Y && p.Y < box.Max.Y ||
		onLine(p.Y, box.Min.Y, box.Max.Y) && box.Min.X < p.X && p.X < box.Max.X
}

// checkEnds finds each of the machine's edges between the right boxes, the right way round.
func checkEnds(t *testing.T, d drawing, m *machine.Machine) {
	at := func(p image.Point) string {
		for _, g := range d.Groups {
			if g.Paths == nil && onBorder(p, g.box()) {
				return g.State
			}
		}
		return "nowhere"
	}
	missing := map[[2]string]int{{"", m.Initial.Name}: 1}
	for _, s := range m.States {
		for _, list := range [][]*compiled.Edge{s.Transitions, s.OnError} {
			for _, e := range list {
				missing[[2]string{s.Name, e.To.Name}]++
			}
		}
	}
	for _, g := range d.Groups {
		if points := g.corners(); points != nil {
			missing[[2]string{at(points[0]), at(points[len(points)-1])}]--
		}
	}
	for ends, n := range missing {
		if n != 0 {
			t.Errorf("%d edges are missing from %q to %q", n, ends[0], ends[1])
		}
	}
}
