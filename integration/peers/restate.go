package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/ingress"
	"github.com/restatedev/sdk-go/server"
)

// Variants: "run" (Run steps inside the handler), "call" (calls to another service).
func openRestate(ctx context.Context, c config) (runFunc, error) {
	pipeline := func(ctx restate.WorkflowContext, text string) (string, error) {
		for _, stage := range stages {
			var err error
			if c.variant == "call" {
				text, err = restate.Service[string](ctx, "Stages", stage).Request(text)
			} else {
				text, err = restate.Run(ctx, func(restate.RunContext) (string, error) { return work(stage, text), nil })
			}
			if err != nil {
				return "", err
			}
		}
		return text, nil
	}
	workers := restate.NewService("Stages")
	for _, stage := range stages {
		workers.Handler(stage, restate.NewServiceHandler(func(_ restate.Context, in string) (string, error) {
			return work(stage, in), nil
		}))
	}
	client, err := serveRestate(ctx, c,
		restate.NewWorkflow("Pipeline").Handler("run", restate.NewWorkflowHandler(pipeline)), workers)
	return func(ctx context.Context, id, in string) (string, error) {
		return ingress.Workflow[string, string](client, "Pipeline", id, "run").Request(ctx, in)
	}, err
}

func parkingRestate(ctx context.Context, c config, waiting func(id string)) (parking, error) {
	run := func(ctx restate.WorkflowContext, in string) (string, error) {
		text, err := restate.Run(ctx, func(restate.RunContext) (string, error) { return work(stages[0], in), nil })
		if err != nil {
			return "", err
		}
		waiting(restate.Key(ctx))
		answer, err := restate.Promise[string](ctx, "answer").Result()
		if err != nil {
			return "", err
		}
		return text + answer, nil
	}
	answer := func(ctx restate.WorkflowSharedContext, text string) (restate.Void, error) {
		return restate.Void{}, restate.Promise[string](ctx, "answer").Resolve(text)
	}
	// By default a waiting run keeps its stream, one of 1,000, for a minute.
	client, err := serveRestate(ctx, c, restate.NewWorkflow("Parked", restate.WithInactivityTimeout(100*time.Millisecond)).
		Handler("run", restate.NewWorkflowHandler(run)).
		Handler("answer", restate.NewWorkflowSharedHandler(answer)))
	return parking{
		start: func(id, in string) error {
			_, err := ingress.WorkflowSend[string](client, "Parked", id, "run").Send(ctx, in)
			return err
		},
		finish: func(id, answer string) (string, error) {
			if _, err := ingress.Workflow[string, restate.Void](client, "Parked", id, "answer").Request(ctx, answer); err != nil {
				return "", err
			}
			return ingress.WorkflowHandle[string](client, "Parked", id).Attach(ctx)
		},
	}, err
}

// serveRestate hosts the services in this process and tells the server about them.
func serveRestate(ctx context.Context, c config, services ...restate.ServiceDefinition) (*ingress.Client, error) {
	endpoint := server.NewRestate().WithLogger(quiet.Handler(), true)
	for _, service := range services {
		endpoint.Bind(service)
	}
	handler, err := endpoint.Handler()
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", c.endpoint)
	if err != nil {
		return nil, err
	}
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	go (&http.Server{Handler: handler, Protocols: &h2c}).Serve(l) //nolint:errcheck // it serves until the driver exits

	if err := untilReady(ctx, func() error { return registerDeployment(c.admin, l.Addr()) }); err != nil {
		return nil, err
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 4096}
	return ingress.NewClient("http://"+c.addr, ingress.WithHttpClient(&http.Client{Transport: transport})), waitForPort(ctx, c.addr)
}

func registerDeployment(admin string, endpoint net.Addr) error {
	body := fmt.Sprintf(`{"uri":"http://%s"}`, endpoint)
	resp, err := http.Post("http://"+admin+"/deployments", "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	if resp.StatusCode >= 300 {
		return fmt.Errorf("register: %s: %s", resp.Status, reply)
	}
	return nil
}
