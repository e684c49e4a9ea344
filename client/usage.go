package client

import (
	"context"
	"slices"

	"github.com/stagebell/stagebell/schemas"
)

// StageUsage is what one agent has used in one state of a run, over all visits and attempts. For a
// machine it is the usage of the whole child run, whose own history has the tools and versions.
type StageUsage struct {
	State    string `json:"state"`
	Agent    string `json:"agent"`
	Attempts int    `json:"attempts"`
	// Failed counts the attempts that failed, were refused or were cancelled.
	Failed   int            `json:"failed,omitempty"`
	Usage    schemas.Usage  `json:"usage"`
	Tools    map[string]int `json:"tools,omitempty"`    // calls to each
	Versions []string       `json:"versions,omitempty"` // of the agent's definition, as they first answered
}

// Usage adds up a run's history by state and agent, in the order in which they first finished. It leaves
// out those with neither usage nor a trace. [schemas.Run.Usage] also counts attempts that have not ended.
func (c *Client) Usage(ctx context.Context, run string) ([]StageUsage, error) {
	var stages []StageUsage
	places := map[[2]string]int{}
	for e, err := range c.History(ctx, run) {
		if err != nil {
			return nil, err
		}
		if e.Call == "" || e.Type == schemas.EventDelegate || e.Type == schemas.EventLost {
			continue // each attempt has one other event, which ends it
		}
		key := [2]string{e.State, e.Agent}
		if _, known := places[key]; !known {
			places[key], stages = len(stages), append(stages, StageUsage{State: e.State, Agent: e.Agent})
		}
		stages[places[key]].add(e)
	}
	return slices.DeleteFunc(stages, func(s StageUsage) bool { return s.Usage.IsZero() && s.Tools == nil && s.Versions == nil }), nil
}

func (s *StageUsage) add(e schemas.Event) {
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
