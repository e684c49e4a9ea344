package stageworker_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// A worker as a program of its own, which finishes its calls at Ctrl-C or SIGTERM.
func ExampleWorker_Run() {
	nc, err := client.Connect(os.Getenv("NATS_URL"))
	if err != nil {
		panic(err)
	}
	defer nc.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	w := stageworker.New(nc, stageworker.Config{})
	w.Handle("shout", stageworker.Text(func(_ context.Context, in string) (string, error) {
		return strings.ToUpper(in), nil
	}))
	if err := w.Run(ctx); err != nil {
		panic(err)
	}
}

func ExampleField() {
	quote := func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		grams, err := stageworker.Field[int](call, "grams")
		if err != nil {
			return stageworker.Result{}, err
		}
		return stageworker.Result{Set: map[string]any{"cents": 390 + grams/10}}, nil
	}

	call := &stageworker.Call{Summon: schemas.Summon{Context: map[string]schemas.Value{"grams": {Inline: int64(1200)}}}}
	result, err := quote(context.Background(), call)
	fmt.Println(result.Set, err)
	// Output: map[cents:510] <nil>
}

func ExampleCall_Checkpoint() {
	pages := []string{"act one", "act two"}
	transcribe := func(page string) []byte { return []byte(strings.ToUpper(page)) }

	handler := func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		done, err := call.Checkpoints()
		if err != nil {
			return stageworker.Result{}, err
		}
		for _, page := range pages[len(done):] {
			text := transcribe(page)
			if err := call.Checkpoint(text); err != nil {
				return stageworker.Result{}, err
			}
			done = append(done, text)
		}
		return stageworker.Result{Output: fmt.Sprintf("%s", done)}, nil
	}

	result, err := handler(context.Background(), &stageworker.Call{})
	fmt.Println(result.Output, err)
	// Output: [ACT ONE ACT TWO] <nil>
}
