// Package graph draws a machine as Mermaid, DOT or SVG, with or without the marks of its runs.
// The same machine and marks always give the same text.
package graph

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/machine"
)

// role is what sort of thing a node is. Like tone and cause, it is also a class in the stylesheet.
type role string

const (
	roleStart    role = "start"
	roleWork     role = "work"
	roleWait     role = "wait" // for a person, an event or a timer
	roleDecision role = "decision"
	roleEnd      role = "end"
	roleFail     role = "fail"
	roleTrigger  role = "trigger"
)

// cause is what makes an edge fire.
type cause string

const (
	causeDone  cause = "done"
	causeTimer cause = "timer"
	causeError cause = "error"
	// causeMessage leads from a trigger.
	causeMessage cause = "message"
)

// picture is what every format shows. Its first node is the start, and its first edge leads from there.
type picture struct {
	nodes []node
	edges []edge
	// traced means that there is a path to bring out.
	traced bool
}

type node struct {
	StateMark
	name  string
	role  role
	lines []line
}

type edge struct {
	from, to int
	cause    cause
	taken    bool
	lines    []line
}

func newPicture(m *machine.Machine, marks Marks) *picture {
	p := &picture{nodes: []node{{name: m.Name, role: roleStart, lines: wrap(toneName, m.Name)}}}
	index := make(map[*compiled.State]int, len(m.States))
	for _, s := range m.States {
		mark := marks.States[s.Name]
		n := node{StateMark: mark, name: s.Name, role: roleOf(s), lines: append(describeState(s, namesIn(m, s)), wrap(toneNote, mark.Note)...)}
		index[s], p.nodes, p.traced = len(p.nodes), append(p.nodes, n), p.traced || mark.Visited
	}
	p.nodes[0].Visited = p.traced
	p.edges = []edge{{to: index[m.Initial], cause: causeDone, taken: marks.States[m.Initial.Name].Visited}}
	for _, s := range m.States {
		for i, list := range [][]*compiled.Edge{s.Transitions, s.OnError} {
			for e, drawn := range describeEdges(list, i == 1, namesIn(m, s)) {
				times := marks.Edges[Edge{s.Name, e.ID, e.To.Name}]
				if times > 1 {
					drawn.lines = append(drawn.lines, line{toneNote, fmt.Sprintf("%d times", times)})
				}
				drawn.from, drawn.to, drawn.taken = index[s], index[e.To], times > 0
				p.edges = append(p.edges, drawn)
			}
		}
	}
	p.addTriggers(m, index)
	return p
}

// The colours of Mermaid and DOT, which have one theme.
const (
	inkColour   = "#1f2430"
	takenColour = "#1f62d6"
	failColour  = "#c2362f"
)

var (
	roleColours = map[role]struct{ fill, border string }{
		roleStart:    {"#e4e7ec", "#8b93a1"},
		roleWork:     {"#f1f5fc", "#8fa3c4"},
		roleWait:     {"#fff7e3", "#cfa23c"},
		roleDecision: {"#f6f1fd", "#a790d1"},
		roleEnd:      {"#e9f7ee", "#4f9f6c"},
		roleFail:     {"#fdeeed", "#d4756f"},
		roleTrigger:  {"#e6f6f7", "#3f9aa3"},
	}
	causeColours = map[cause]string{causeDone: "#6b7483", causeTimer: "#9a6a00", causeError: failColour, causeMessage: "#1d7a84"}
)

func (e edge) colour() string {
	if e.taken && e.cause == causeDone {
		return takenColour
	}
	return causeColours[e.cause]
}

// outline is the border of a marked node. Its width is 0 for any other.
func (n node) outline() (colour string, width int) {
	switch {
	case n.Failed:
		return failColour, 4
	case n.Current:
		return takenColour, 4
	case n.Visited:
		return takenColour, 2
	}
	return "", 0
}
