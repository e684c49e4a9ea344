package gateway

import (
	"html/template"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/machine/graph"
	"github.com/stagebell/stagebell/schemas"
)

// drawing is a graph, or why there is none.
type drawing struct {
	SVG template.HTML
	Err error
}

func draw(m *compiled.Machine, marks graph.Marks) drawing {
	svg, err := graph.InlineSVG(m, marks) // it escapes all text
	return drawing{template.HTML(svg), err}
}

// trace is [graph.Trace] for a stretch of history. Where the path is too long to have come with the run,
// that of the stretch stands in.
func trace(run schemas.Run, events []schemas.Event) (graph.Marks, error) {
	if _, stored := run.Stored["path"]; stored {
		events = slices.Clone(events)
		for i, e := range events {
			events[i].Visit = 0
			if e.Type == schemas.EventEntered {
				run.Path = append(run.Path, e.State)
			}
		}
		if !slices.Contains(run.Path, run.State) {
			run.Path = append(run.Path, run.State)
		}
	}
	return graph.Trace(&run, func(yield func(schemas.Event, error) bool) {
		for _, e := range events {
			if !yield(e, nil) {
				return
			}
		}
	})
}
