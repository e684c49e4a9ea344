// Command desk is a customer-service desk, built with package workflow.
//
//	go run ./examples/desk "I want my money back for B-102"   # one run, on a mesh of its own
//	go run ./examples/desk -server nats://127.0.0.1:4222      # serve a mesh; start as many as you like
//	go run ./examples/desk -graph desk > desk.svg             # draw the desk, or its child "refund"
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine/graph"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/workflow"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	server := flag.String("server", "", "serve the desk on this mesh")
	reply := flag.String("reply", "", "what a person answers if the desk escalates")
	drawn := flag.String("graph", "", "print a workflow as SVG: desk or refund")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	d := newDesk(newShop())

	if *drawn != "" {
		picture, err := d.draw(*drawn)
		fmt.Print(picture)
		return err
	}
	if *server != "" {
		nc, err := client.Connect(*server)
		if err != nil {
			return err
		}
		defer nc.Close()
		return d.Serve(ctx, nc, stageworker.Config{})
	}
	var answers []workflow.Value
	if *reply != "" {
		answers = append(answers, d.reply.Of(*reply))
	}
	result, err := d.Run(ctx, strings.Join(flag.Args(), " "), answers...)
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, strings.Join(result.Run.Path, " → "))
	fmt.Println(result.Output)
	return nil
}

func (d *desk) draw(name string) (string, error) {
	w := map[string]*workflow.Workflow{"desk": d.Workflow, "refund": d.refund.Workflow}[name]
	if w == nil {
		return "", fmt.Errorf("there is no workflow %q: draw desk or refund", name)
	}
	m, err := w.Machine()
	if err != nil {
		return "", err
	}
	return graph.SVG(m, graph.Marks{})
}
