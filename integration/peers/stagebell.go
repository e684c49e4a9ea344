package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Stagebell has one variant: each stage is a task for an SDK worker, which this process hosts
// over a TCP connection apart from the caller's.
func openStagebell(ctx context.Context, c config) (runFunc, error) {
	mesh, _, err := serveStagebell(ctx, c)
	return func(ctx context.Context, id, in string) (string, error) {
		return outputOf(mesh.Run(ctx, client.Start{Machine: "pipeline", ID: id, Input: in}))
	}, err
}

func outputOf(run *schemas.Run, err error) (string, error) {
	if err != nil {
		return "", err
	}
	if run.Error != nil {
		return "", run.Error
	}
	if run.Output == nil {
		return "", fmt.Errorf("the run is %s", run.Status)
	}
	return *run.Output, nil
}

func serveStagebell(ctx context.Context, c config) (*client.Client, *nats.Conn, error) {
	var callers, workers *nats.Conn
	for _, nc := range []**nats.Conn{&callers, &workers} {
		if err := untilReady(ctx, func() (err error) { *nc, err = client.Connect(c.addr); return err }); err != nil {
			return nil, nil, err
		}
	}
	worker := stageworker.New(workers, stageworker.Config{Concurrency: c.pool})
	for _, stage := range stages {
		worker.Handle(stage, stageworker.Text(func(_ context.Context, in string) (string, error) { return work(stage, in), nil }))
	}
	go func() { check(worker.Run(ctx)) }()
	mesh, err := client.New(callers, client.Config{})
	return mesh, callers, err
}

func parkingStagebell(ctx context.Context, c config, waiting func(id string)) (parking, error) {
	mesh, nc, err := serveStagebell(ctx, c)
	if err != nil {
		return parking{}, err
	}
	_, err = nc.Subscribe("stagebell.event.parked.*.waiting", func(msg *nats.Msg) {
		var event schemas.Event
		check(json.Unmarshal(msg.Data, &event))
		waiting(event.Run)
	})
	return parking{
		start: func(id, in string) error {
			_, err := mesh.Start(ctx, client.Start{Machine: "parked", ID: id, Input: in})
			return err
		},
		finish: func(id, answer string) (string, error) {
			if err := mesh.Answer(ctx, client.Answer{Run: id, Text: map[string]string{"answer": answer}}); err != nil {
				return "", err
			}
			return outputOf(mesh.Wait(ctx, id))
		},
	}, err
}
