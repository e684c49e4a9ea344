// Command desk is a customer-service desk, built with package workflow.
//
//	go run ./examples/desk "I want my money back for B-102"   # one run, on a mesh of its own
//	go run ./examples/desk -server nats://127.0.0.1:4222      # serve a mesh; start as many as you like
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/stagebell/stagebell/client"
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
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	d := newDesk(newShop())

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
