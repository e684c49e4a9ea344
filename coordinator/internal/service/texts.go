package service

import (
	"context"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// mostWithTexts bounds a page for which each run's record is read, since the index has no texts.
	mostWithTexts = 100
	// listedTextBytes allows for JSON, which may take six bytes for one: a line must fit in a message.
	listedTextBytes = 32 << 10
)

// addTexts gives a line of a listing its run's input and, if the line says that it has completed, its output.
func (s *Service) addTexts(ctx context.Context, line *schemas.Summary) error {
	revision, err := s.Store.Newest(ctx, line.ID)
	record := revision.Record
	if err != nil || record == nil || record.Started != line.Started { // it has been purged just now
		return err
	}
	load := s.Store.Loader(ctx, stored.TreeOf(record))
	read := func(name string, v schemas.Value) (*string, error) {
		if _, isBlob := refs.Blob(v); !isBlob && refs.Size(v) <= listedTextBytes {
			if text, err := refs.Text(v, load); err == nil || !task.Lasting(err) { // of a lasting one, show tells
				return &text, err
			}
		}
		line.Omitted = append(line.Omitted, name)
		return nil, nil
	}
	input, err := read("input", record.Input)
	line.Input = ""
	if input != nil {
		line.Input = *input
	}
	if err == nil && line.Status == schemas.StatusCompleted && record.Output != nil {
		line.Output, err = read("output", *record.Output)
	}
	return err
}
