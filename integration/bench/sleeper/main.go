// Command sleeper is a worker of 8 slots whose one stage takes 50 ms. Its argument is the server's URL.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/stageworker"
)

func main() {
	nc, err := client.Connect(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	w := stageworker.New(nc, stageworker.Config{Concurrency: 8})
	w.Handle("sleeper", stageworker.Text(func(_ context.Context, in string) (string, error) {
		time.Sleep(50 * time.Millisecond)
		return in, nil
	}))
	go func() {
		<-w.Ready()
		log.Print("ready")
	}()
	log.Fatal(w.Run(context.Background()))
}
