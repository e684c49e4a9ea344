package service

import (
	"errors"
	"testing"

	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

func TestOneWaiterTooManyStillStartsItsRun(t *testing.T) {
	var s Service
	s.waiters.Store(MaxWaiters)
	started := false
	_, err := s.wait(t.Context(), &Leader{Runs: runs.New(runs.Parts{})}, Principal{}, &protocol.RunRequest{Run: "r"}, func() (schemas.Summary, error) {
		started = true
		return schemas.Summary{Status: schemas.StatusWaiting}, nil
	})
	if !started || !errors.Is(err, ErrBusy) || s.waiters.Load() != MaxWaiters {
		t.Errorf("started is %t, %d wait, and the error is %v", started, s.waiters.Load(), err)
	}
}
