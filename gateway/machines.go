package gateway

import (
	"context"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph"
	"github.com/stagebell/stagebell/schemas"
)

// A machine's times come from its newest runs and, since those may all be in its first states, from its
// newest completed ones too.
const (
	sampledRuns   = 10 // of each kind
	sampledEvents = 100
)

func (s *site) machines(r *http.Request) (*page, error) {
	counts, err := collect(s.c.Census(r.Context(), client.Filter{}))
	if err != nil {
		return nil, err
	}
	byMachine := map[string][]schemas.Count{}
	for _, c := range counts {
		byMachine[c.Machine] = append(byMachine[c.Machine], c)
	}
	type row struct {
		schemas.Applied
		Tally tally
	}
	var rows []row
	definitions, err := collect(s.c.Definitions(r.Context()))
	for _, d := range definitions {
		if d.Machine || byMachine[d.Name] != nil { // an agent can be started by itself
			rows = append(rows, row{d, tallyOf(byMachine[d.Name])})
		}
	}
	return &page{template: "machines", Title: "Machines", Tab: "machines", Live: true, Body: rows}, err
}

// compile returns a machine as of a catalog, or for 0 the newest.
func (s *site) compile(ctx context.Context, name string, catalog uint64, outer bool) (*compiled.Machine, error) {
	source, err := s.c.Source(ctx, name, catalog)
	if err != nil {
		return nil, err
	}
	callee, err := machine.Compile(source)
	if err != nil {
		return nil, err
	}
	return callee.Runs(outer), nil
}

// drawing is a graph, or why there is none.
type drawing struct {
	SVG template.HTML
	Err error
}

func draw(m *compiled.Machine, marks graph.Marks) drawing {
	svg, err := graph.InlineSVG(m, marks) // it escapes all text
	return drawing{template.HTML(svg), err}
}

// load is how much one state holds up its machine.
type load struct {
	State           string
	Tally           tally
	Gone            bool // only an older revision has it
	Stays           []time.Duration
	Median, Longest time.Duration
	Share           float64 // of all the time in the sample
	Slowest         bool
}

func (s *site) machine(r *http.Request) (*page, error) {
	ctx, name := r.Context(), r.PathValue("name")
	m, err := s.compile(ctx, name, 0, false)
	if err != nil {
		return nil, err
	}
	counts, err := collect(s.c.Census(ctx, client.Filter{Machine: name}))
	if err != nil {
		return nil, err
	}
	stays, sampled, err := s.sample(ctx, name)
	if err != nil {
		return nil, err
	}
	loads := loadsOf(m, counts, stays)
	marks := graph.Marks{States: map[string]graph.StateMark{}}
	for _, l := range loads {
		marks.States[l.State] = l.mark()
	}
	return &page{template: "machine", Title: name, Tab: "machines", Live: true, Body: struct {
		Name            string
		Tally           tally
		Graph           drawing
		Loads           []*load
		Sampled, Events int
	}{name, tallyOf(counts), draw(m, marks), loads, sampled, sampledEvents}}, nil
}

// sample returns how long some recent runs stayed in each state. A stay that goes on counts as far as it
// has come, or the state that nobody leaves would look the quickest.
func (s *site) sample(ctx context.Context, name string) (stays map[string][]time.Duration, runs int, err error) {
	var chosen []schemas.Summary
	for _, status := range []schemas.Status{"", schemas.StatusCompleted} {
		for run, err := range s.c.List(ctx, client.Filter{Machine: name, Status: status, Limit: sampledRuns}) {
			if err != nil {
				return nil, 0, err
			}
			if !slices.ContainsFunc(chosen, func(other schemas.Summary) bool { return other.ID == run.ID }) {
				chosen = append(chosen, run)
			}
		}
	}
	histories, err := each(ctx, chosen, func(ctx context.Context, run string) ([]schemas.Event, error) {
		return s.c.Recent(ctx, schemas.RecentRequest{Run: run, Limit: sampledEvents})
	})
	stays = map[string][]time.Duration{}
	for _, events := range histories {
		for _, span := range timelineOf(events, schemas.TimeOf(time.Now())) {
			if span.Kind == spanState {
				stays[span.Name] = append(stays[span.Name], span.Took())
			}
		}
	}
	return stays, len(histories), err
}

func loadsOf(m *compiled.Machine, counts []schemas.Count, stays map[string][]time.Duration) (loads []*load) {
	byState := map[string]*load{}
	var whole time.Duration
	for _, state := range m.States {
		l := &load{State: state.Name}
		if state.Kind != compiled.Terminal {
			l.Stays = slices.Sorted(slices.Values(stays[state.Name]))
		}
		whole += sum(l.Stays)
		byState[l.State], loads = l, append(loads, l)
	}
	slowest := loads[0]
	for _, l := range loads {
		if n := len(l.Stays); n > 0 {
			l.Median, l.Longest, l.Share = (l.Stays[(n-1)/2]+l.Stays[n/2])/2, l.Stays[n-1], float64(sum(l.Stays))/float64(max(whole, 1))
		}
		if l.Share > slowest.Share {
			slowest = l
		}
	}
	slowest.Slowest = slowest.Share > 0
	for _, c := range counts {
		if byState[c.State] == nil {
			byState[c.State] = &load{State: c.State, Gone: true}
			loads = append(loads, byState[c.State])
		}
		byState[c.State].Tally.add(c)
	}
	return loads
}

func sum(stays []time.Duration) (total time.Duration) {
	for _, d := range stays {
		total += d
	}
	return total
}

func (l *load) mark() graph.StateMark {
	var notes []string
	for _, c := range []statusCount{{"here", l.Tally.Open()}, {"failed", l.Tally.Failed}, {"completed", l.Tally.Completed}} {
		if c.Runs > 0 {
			notes = append(notes, number(c.Runs)+" "+c.Status)
		}
	}
	if l.Median > 0 {
		notes = append(notes, terminal.Duration(l.Median))
	}
	return graph.StateMark{Current: l.Slowest, Note: strings.Join(notes, " · ")}
}
