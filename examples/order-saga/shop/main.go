// Shop stands in for what a shop has before it has Stagebell: a stream of orders, a warehouse that is a NATS
// service, and a bank with an HTTP API. It knows nothing of Stagebell.
//
//	shop serve DIR [HOST:PORT]   serves, and writes each effect to DIR/ledger
//	shop place FILE              publishes each line of a file as an order
//
// Both connect to NATS_URL.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal("shop: ", err)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) < 2 || args[0] != "serve" && args[0] != "place" {
		return errors.New("say `serve DIR [HOST:PORT]` or `place FILE`")
	}
	nc, err := nats.Connect(os.Getenv("NATS_URL"), nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	if args[0] == "place" {
		return place(ctx, js, args[1])
	}
	address := "127.0.0.1:0"
	if len(args) > 2 {
		address = args[2]
	}
	return serve(ctx, js, args[1], address)
}

func place(ctx context.Context, js jetstream.JetStream, path string) error {
	orders, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for order := range bytes.Lines(bytes.TrimSpace(orders)) {
		order = bytes.TrimSpace(order)
		if _, err := js.Publish(ctx, "orders.placed", order); err != nil {
			return err
		}
		fmt.Printf("%s\n", order)
	}
	return nil
}

func serve(ctx context.Context, js jetstream.JetStream, dir, address string) error {
	books, err := openLedger(dir)
	if err != nil {
		return err
	}
	if _, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}}); err != nil {
		return err
	}
	if err := openWarehouse(js.Conn(), books); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("ready, with the bank at http://%s\n", listener.Addr())
	return (&http.Server{Handler: bank(books), ReadHeaderTimeout: time.Minute}).Serve(listener)
}
