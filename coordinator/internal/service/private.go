package service

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// veil is what a submitter or a model may not see of its run. A nil one hides nothing.
type veil struct {
	submitter string
	run       *reducer.Run
}

func (s *Service) veil(ctx context.Context, who Principal, record *stored.Record) (*veil, error) {
	if !who.outsider() {
		return nil, nil
	}
	run, err := reducer.Read(s.Engine(ctx).Env, record)
	if err != nil {
		return nil, err
	}
	return &veil{who.Submitter, run}, nil
}

// hides also holds for a field that the machine has lost in a migration, since that may have been private.
func (v *veil) hides(field string) bool {
	f := v.run.Definition().Field(field)
	return f == nil || f.Private
}

func hide[M ~map[string]V, V any](v *veil, m M) {
	maps.DeleteFunc(m, func(field string, _ V) bool { return v.hides(field) })
}

func (v *veil) coverRun(run *schemas.Run) {
	if v == nil {
		return
	}
	hide(v, run.Context)
	hide(v, run.Writers)
	run.Blobs = slices.DeleteFunc(run.Blobs, v.hides)
	maps.DeleteFunc(run.Stored, func(key string, _ schemas.Value) bool {
		field, isField := strings.CutPrefix(key, "context.")
		return isField && v.hides(field)
	})
	for i := range run.Waiting {
		if w := &run.Waiting[i]; w.From != schemas.FromSubmitter { // a question for another may quote any field
			w.Label, w.Tool, w.Arguments, w.Schema = "", "", nil, nil
		}
	}
	run.Correctable = slices.DeleteFunc(run.Correctable, func(w schemas.Waiting) bool {
		return w.From != schemas.FromSubmitter || w.Run != run.ID || v.hides(w.Field) // a child may have been given a private field
	})
	run.Error = reducer.Withheld(run.Error, false)
	if v.run.PrivateOutput {
		run.Output, run.OutputBlob = nil, nil
		delete(run.Stored, "output")
	}
	if v.submitter != "" {
		run.Thread = strings.TrimPrefix(run.Thread, v.submitter+"/")
	}
}

// coverEvent takes an event that has its values.
func (v *veil) coverEvent(e schemas.Event) schemas.Event {
	if v == nil {
		return e
	}
	hide(v, e.Values)
	hide(v, e.Stored)
	v.run.Cover(&e)
	e.Item = ""      // it may come from a private field
	e.Streamed = nil // a short text can be told from its checksum
	return e
}
