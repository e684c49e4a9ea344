package inbox

import (
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

func TestAWaitEndsWithItsTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if it waits for ever
		term := task.NewGroup(t.Context(), zerolog.Nop())
		in := New(Parts{Tasks: term}, streams.State{})
		failure := make(chan error)
		go func() { failure <- in.AwaitTaken(t.Context(), 1) }()
		synctest.Wait()
		term.End(nil)
		if err := <-failure; err == nil || task.Lasting(err) {
			t.Errorf("the wait ends with %v, and should be tried again", err)
		}
	})
}
