package graph

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// Marks is what one run, or many, did in a machine. The zero Marks is none, and those for states and
// edges that the machine lacks are ignored.
type Marks struct {
	States map[string]StateMark
	Edges  map[Edge]int // how often each was taken
}

// StateMark sets a state apart.
type StateMark struct {
	Visited bool
	Current bool   // a run stands here, or ended here
	Failed  bool   // a run failed here
	Note    string // a few words, such as "12 runs · 3.2 s"
}

// Edge names an edge as an entered event does, by its From, Edge and State.
type Edge struct {
	From string
	ID   int
	To   string
}

// Trace marks the path of a run, and where it stands. It reads the run's history only as far as the
// run had come, so the marks agree with each other even if it has moved on since.
func Trace(run *schemas.Run, history iter.Seq2[schemas.Event, error]) (Marks, error) {
	marks := Marks{States: map[string]StateMark{}, Edges: map[Edge]int{}}
	undone := map[string]bool{}
	for e, err := range history {
		if err != nil {
			return Marks{}, err
		}
		if e.Visit > len(run.Path) {
			break
		}
		if e.Type == schemas.EventEntered && e.From != "" {
			marks.Edges[Edge{e.From, e.Edge, e.State}]++
		}
		if e.Undoes != "" {
			undone[e.Undoes] = true
		}
	}
	visits := map[string]int{}
	for _, state := range run.Path {
		visits[state]++
	}
	for state, n := range visits {
		var notes []string
		if n > 1 {
			notes = append(notes, fmt.Sprintf("%d visits", n))
		}
		current := state == run.State
		if current {
			notes = append(notes, string(run.Status)+" here")
		}
		switch {
		case run.Error != nil && slices.Contains(run.Error.Uncompensated, state):
			notes = append(notes, "undo failed")
		case undone[state] && run.Status.Ended():
			notes = append(notes, "undone")
		case undone[state]:
			notes = append(notes, "undo begun")
		}
		marks.States[state] = StateMark{
			Visited: true, Current: current, Failed: current && run.Status == schemas.StatusFailed, Note: strings.Join(notes, " · "),
		}
	}
	return marks, nil
}
