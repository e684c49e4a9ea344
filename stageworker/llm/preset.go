package llm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// A preset's machine calls its model many times, and all those calls are one conversation. Each leaves
// its part in a field of the run, as a blob that links to the one before.

type link struct {
	Earlier *schemas.Blob `json:"earlier,omitempty"`
	Journal [][]byte      `json:"journal"` // the entries carry the format's version
}

func (a *Agent) isPreset() bool {
	return a.entry.Type == schemas.AgentSupervisor || a.entry.Type == schemas.AgentPlanExecute
}

func (s *session) lastLink() *schemas.Blob {
	if blob, ok := refs.Blob(s.call.Context[spec.FieldTranscript]); ok {
		return &blob
	}
	return nil
}

// openStep is open for one of a preset's calls.
func (s *session) openStep(ctx context.Context, prompt string) error {
	if s.call.Scope == nil {
		return stageworker.Final(fmt.Errorf("%s is only a part of %s: call that", s.entry.ID, s.name))
	}
	var journals [][][]byte
	for blob := s.lastLink(); blob != nil; {
		var l link
		data, err := s.call.Load(refs.Content(refs.OfBlob(*blob)))
		if err == nil {
			err = codec.Unpack([]byte(codec.Text(data)), &l)
		}
		if err != nil {
			return fmt.Errorf("reading the conversation so far: %w", err)
		}
		journals, blob = append(journals, l.Journal), l.Earlier
	}
	slices.Reverse(journals)
	if err := s.t.Replay(slices.Concat(journals...)); err != nil {
		return err
	}
	return s.open(ctx, prompt)
}

// pass ends a call that another will follow. The machine's edges read its data.
func (s *session) pass(data, fields map[string]any) (stageworker.Result, error) {
	if err := s.end(); err != nil {
		return stageworker.Result{}, err
	}
	fields[spec.FieldTranscript] = codec.Pack(&link{s.lastLink(), s.journal})
	return stageworker.Result{Data: data, Assign: fields}, nil
}

// finish ends the last call. Only the answer's properties stay in the run's context.
func (s *session) finish(ctx context.Context, a *answer, data map[string]any) (stageworker.Result, error) {
	a, err := s.conclude(ctx, a)
	if err != nil {
		return stageworker.Result{}, err
	}
	var declared struct{ Properties map[string]json.RawMessage }
	_ = json.Unmarshal(s.entry.OutputSchema, &declared) // without a schema there are none
	fields := map[string]any{spec.FieldTranscript: nil, spec.FieldFailure: nil}
	given, _ := a.data.(map[string]any)
	for name := range declared.Properties {
		fields[name] = given[name]
	}
	return stageworker.Result{Output: a.text, Data: data, Assign: fields}, nil
}
