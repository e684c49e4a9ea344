package shown

import (
	"iter"
	"slices"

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
	var stages []Stage
	places := map[[2]string]int{}
	for e, err := range history {
		if err != nil {
			return nil, err
		}
		if e.Call == "" || e.Type == schemas.EventDelegate || e.Type == schemas.EventLost {
			continue // each attempt has one other event, which ends it
		}
		key := [2]string{e.State, e.Agent}
		if _, known := places[key]; !known {
			places[key], stages = len(stages), append(stages, Stage{State: e.State, Agent: e.Agent})
		}
		stages[places[key]].add(e)
	}
	return slices.DeleteFunc(stages, func(s Stage) bool { return s.Usage.IsZero() && s.Tools == nil && s.Versions == nil }), nil
}

func (s *Stage) add(e schemas.Event) {
	s.Attempts++
	if e.Type != schemas.EventWritten && e.Type != schemas.EventDecided {
		s.Failed++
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
