package local_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/internal/local"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

type listener chan string

func (listener) See(schemas.Event) {}

func (l listener) Hear(t schemas.Token) { l <- t.Text }

func TestAWatcherHearsNestedCallsLiveAndToTheEnd(t *testing.T) {
	set, findings := machine.Parse(machine.File{Name: "play.yaml", Data: []byte(`
agents:
  - id: play
    type: sequential
    sub_agents: [{id: act, type: sequential, sub_agents: [{id: actor, type: command, command: [unused]}]}]`)})
	if err := findings.Err(); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	heard := make(listener, 2)
	actor := func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		call.Stream("first")
		select {
		case text := <-heard:
			call.Stream("after the " + text)
		case <-ctx.Done():
		}
		return stageworker.Result{}, nil
	}
	r, err := local.Open(ctx, local.Job{
		Start: client.Start{Machine: "play"}, Sources: set.Sources, Handlers: agents.Handlers{"play.act.actor": actor}, Stores: t.TempDir(),
	})
	if err != nil {
		t.Fatal(err)
	}
	_, err = r.Drive(ctx, &local.Supply{Machine: set.Callee("play").Machine}, heard)
	if err := errors.Join(err, r.Close(false)); err != nil {
		t.Fatal(err)
	}
	close(heard)
	if <-heard != "after the first" {
		t.Error("the last piece was not heard")
	}
}
