package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// In Stagebell each stage is a task for an SDK worker, which this process hosts over a TCP connection apart from the
// caller's. The caller is the Go client, or in the variant "http" a plain HTTP client.
func openStagebell(ctx context.Context, c config) (runFunc, error) {
	mesh, _, err := serveStagebell(ctx, c)
	if err == nil && c.variant == "http" {
		return overHTTP(ctx, c.admin)
	}
	return func(ctx context.Context, id, in string) (string, error) {
		return outputOf(mesh.Run(ctx, client.Start{Machine: "pipeline", ID: id, Input: in}))
	}, err
}

func overHTTP(ctx context.Context, address string) (runFunc, error) {
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4096}}
	call := func(ctx context.Context, method, path string, body []byte, into any) error {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		reply, err := web.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		data, err := io.ReadAll(reply.Body)
		if err == nil && reply.StatusCode >= 300 {
			err = fmt.Errorf("%s: %s", reply.Status, data)
		}
		return cmp.Or(err, json.Unmarshal(data, into))
	}
	return func(ctx context.Context, id, in string) (string, error) {
		var run struct{ Output string }
		body, _ := json.Marshal(map[string]string{"machine": "pipeline", "id": id, "input": in}) // text always encodes
		err := call(ctx, http.MethodPost, "/v1/runs?wait=1m", body, &run)
		return run.Output, err
	}, untilReady(ctx, func() error { return call(ctx, http.MethodGet, "/v1/machines/pipeline", nil, new(struct{})) })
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
