// Command worker serves the agent "step" for the tests in faults, and notes each execution in a ledger.
//
// A step adds " STATE#TAG" to its input, with a TAG that no other execution has. So any later input, and
// the run's output, tells which execution the mesh took.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/faults/internal/ledger"
	"github.com/stagebell/stagebell/stageworker"
)

func main() {
	url := flag.String("server", "", "the mesh")
	path := flag.String("ledger", "", "the file to append to")
	takes := flag.Duration("takes", 0, "how long a step takes")
	flag.Parse()
	if err := serve(*url, *path, *takes); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(url, path string, takes time.Duration) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	nc, err := client.Connect(url)
	for ; err != nil; nc, err = client.Connect(url) {
		time.Sleep(100 * time.Millisecond)
	}
	log := zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true, TimeFormat: time.TimeOnly}).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	nc.SetReconnectHandler(func(*nats.Conn) { log.Info().Str("url", nc.ConnectedUrl()).Msg("reconnected") })
	w := stageworker.New(nc, stageworker.Config{Log: log})
	w.Handle("step", func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		input, err := call.Input()
		if err != nil {
			return stageworker.Result{}, err
		}
		tag := rand.Text()[:10]
		if err := ledger.Append(file, call, tag, input); err != nil {
			return stageworker.Result{}, err
		}
		select {
		case <-time.After(takes):
		case <-ctx.Done():
			return stageworker.Result{}, ctx.Err()
		}
		if call.State == "doomed" {
			return stageworker.Result{}, errors.New("this step always fails")
		}
		return stageworker.Result{Output: input + " " + call.State + "#" + tag}, nil
	})
	go func() {
		<-w.Ready()
		log.Info().Str("url", nc.ConnectedUrl()).Msg("ready")
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return w.Run(ctx)
}
