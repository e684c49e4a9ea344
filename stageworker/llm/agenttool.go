package llm

import (
	"context"
	"errors"
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
)

// callAgent adds a job whose tool is an agent or machine to the needs or, once that has ended, gives it its outcome.
func (s *session) callAgent(ctx context.Context, j *job, needs *suspension) error {
	result, ended := s.call.Outcomes[j.key]
	if !ended {
		need := j.tool.Need(j.arguments)
		need.ID = j.key
		*needs = append(*needs, need)
		host.VoiceOf(ctx).Tool(j.tool.Name, j.id, schemas.ToolBegan)
		return nil
	}
	text, err := s.resultOf(result)
	var failure error
	switch {
	case result.Error != nil:
		failure = fmt.Errorf("%s: %s", result.Error.Kind, result.Error.Message)
	case errors.Is(err, codec.ErrNotText) || errors.Is(err, schemas.ErrValueTooLarge):
		failure = fmt.Errorf("it succeeded, but its output cannot be given: %w", err)
	case err != nil:
		return fmt.Errorf("reading the result of tool %s: %w", j.tool.Name, err)
	}
	j.tellEnd(ctx, failure)
	// The run has counted what it spent. For the entry's budget, its requests are no steps.
	spent := result.Usage
	spent.Requests = 0
	outcome := s.ran(j, text, failure)
	outcome.MS = new(result.TookMS)
	s.t.Add(transcript.Event{Usage: &spent, Outcome: outcome})
	return nil
}

// resultOf is a call's output or, if it has none, its data.
func (s *session) resultOf(result schemas.Outcome) (string, error) {
	text, err := s.call.Text(result.Value)
	if err == nil && codec.Blank(text) && result.Data != nil {
		return s.call.Text(*result.Data)
	}
	return text, err
}
