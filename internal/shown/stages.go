package shown

import (
	"iter"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/schemas"
)

// Stage is a client.StageUsage, which says what each member means.
type Stage struct {
	State    string         `json:"state"`
	Agent    string         `json:"agent"`
	Attempts int            `json:"attempts"`
	Failed   int            `json:"failed,omitempty"`
	Usage    schemas.Usage  `json:"usage"`
	Tools    map[string]int `json:"tools,omitempty"`
	Versions []string       `json:"versions,omitempty"`
}

// Stages adds up a history by state and agent.
func Stages(history iter.Seq2[schemas.Event, error]) ([]Stage, error) {
	var t Tally
	for e, err := range history {
		if err != nil {
			return nil, err
		}
		t.Add(e)
	}
	return t.Stages(), nil
}

// Tally is [Stages] for a history that comes in parts.
type Tally struct {
	stages []Stage
	places map[[2]string]int
}

// Add takes the next events.
func (t *Tally) Add(events ...schemas.Event) {
	for _, e := range events {
		if !streamed.Closes(&e) {
			continue
		}
		key := [2]string{e.State, e.Agent}
		if _, known := t.places[key]; !known {
			if t.places == nil {
				t.places = map[[2]string]int{}
			}
			t.places[key], t.stages = len(t.stages), append(t.stages, Stage{State: e.State, Agent: e.Agent})
		}
		t.stages[t.places[key]].add(e)
	}
}

// Clone returns a tally that shares nothing with this one.
func (t *Tally) Clone() Tally {
	stages := slices.Clone(t.stages)
	for i := range stages {
		s := &stages[i]
		s.Tools, s.Versions = maps.Clone(s.Tools), slices.Clone(s.Versions)
	}
	return Tally{stages, maps.Clone(t.places)}
}

// Stages returns those that have usage or a trace.
func (t *Tally) Stages() []Stage {
	return slices.DeleteFunc(slices.Clone(t.stages), func(s Stage) bool { return s.Usage.IsZero() && s.Tools == nil && s.Versions == nil })
}

func (s *Stage) add(e schemas.Event) {
	switch e.Type {
	case schemas.EventWaiting: // the attempt is suspended, and goes on
	case schemas.EventWritten, schemas.EventDecided:
		s.Attempts++
	default:
		s.Attempts, s.Failed = s.Attempts+1, s.Failed+1
	}
	if e.Usage != nil {
		s.Usage = s.Usage.Plus(*e.Usage)
	}
	if e.Trace == nil {
		return
	}
	if version := e.Trace.Version; version != "" && !slices.Contains(s.Versions, version) {
		s.Versions = append(s.Versions, version)
	}
	for _, tool := range e.Trace.Tools {
		if s.Tools == nil {
			s.Tools = map[string]int{}
		}
		s.Tools[tool]++
	}
}
