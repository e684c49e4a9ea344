package client

import (
	"context"

	"github.com/stagebell/stagebell/internal/shown"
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
	all, err := shown.Stages(c.History(ctx, run))
	var stages []StageUsage
	for _, stage := range all {
		stages = append(stages, StageUsage(stage))
	}
	return stages, err
}
