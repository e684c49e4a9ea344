package gateway

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/machine/graph"
	"github.com/stagebell/stagebell/schemas"
)

// The stays that have ended come from a machine's newest runs and, since those may all be in its first states, from
// its newest completed ones too. Those that go on are all counted.
const (
	sampledRuns   = 10 // of each kind
	sampledEvents = 100
)

// load is how much one state holds up its machine.
type load struct {
	State           string
	Tally           tally
	Gone            bool // only an older revision has it
	Stays           []time.Duration
	Median, Longest time.Duration
	Waited          time.Duration // by each run that is here now, in the mean
	time            float64       // of all those, and of the stays
	Share           float64
	Slowest         bool
}

// sample returns how long some recent runs stayed in the states that they have left.
func (s *site) sample(ctx context.Context, name string) (stays map[string][]time.Duration, runs int, err error) {
	var chosen []schemas.Summary
	for _, status := range []schemas.Status{"", schemas.StatusCompleted} {
		for run, err := range s.c.List(ctx, client.Filter{Machine: name, Status: status, Limit: sampledRuns, Brief: true}) {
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
			if span.Kind == spanState && !span.Open {
				stays[span.Name] = append(stays[span.Name], span.Took())
			}
		}
	}
	return stays, len(histories), err
}

func loadsOf(m *compiled.Machine, counts []schemas.Count, stays map[string][]time.Duration) (loads []*load) {
	byState := map[string]*load{}
	for _, state := range m.States {
		l := &load{State: state.Name}
		if state.Kind != compiled.Terminal {
			l.Stays = slices.Sorted(slices.Values(stays[state.Name]))
		}
		byState[l.State], loads = l, append(loads, l)
	}
	for _, c := range counts {
		if c.State == "" || c.Status == schemas.StatusQueued { // a key or a pause holds it up, and no state
			continue
		}
		if byState[c.State] == nil {
			byState[c.State] = &load{State: c.State, Gone: true}
			loads = append(loads, byState[c.State])
		}
		l := byState[c.State]
		if l.Tally.add(c); !c.Status.Ended() {
			l.time += float64(c.Runs) * float64(max(time.Since(c.Entered.Std()), 0))
		}
	}
	whole, slowest := 0.0, loads[0]
	for _, l := range loads {
		l.Waited = time.Duration(l.time / float64(max(l.Tally.Open(), 1)))
		for _, stay := range l.Stays {
			l.time += float64(stay)
		}
		if n := len(l.Stays); n > 0 {
			l.Median, l.Longest = (l.Stays[(n-1)/2]+l.Stays[n/2])/2, l.Stays[n-1]
		}
		if whole += l.time; l.time > slowest.time {
			slowest = l
		}
	}
	for _, l := range loads {
		l.Share = l.time / max(whole, 1)
	}
	slowest.Slowest = slowest.Share > 0
	return loads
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
