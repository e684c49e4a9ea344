package stageworker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	set, _ := machine.Parse(machine.File{Data: []byte(`agents: [{ id: announce, type: sequential, sub_agents: [shout] }]`)})
	m, err := mesh.Start(ctx, mesh.Config{Sources: set.Sources}) // a worker of its own would call nats.Connect
	if err != nil {
		panic(err)
	}
	defer m.Close()

	w := stageworker.New(m.Conn(), stageworker.Config{})
	w.Handle("shout", stageworker.Text(func(_ context.Context, in string) (string, error) {
		return strings.ToUpper(in), nil
	}))

	go func() {
		defer stop()
		run, err := m.Client().Run(ctx, client.Start{Machine: "announce", Input: "places, please"})
		if err != nil {
			panic(err)
		}
		fmt.Println(*run.Output)
	}()
	if err := w.Run(ctx); err != nil {
		panic(err)
	}
	// Output: PLACES, PLEASE
}

func ExampleJSON() {
	type parcel struct{ Grams int }
	type quote struct {
		Cents int `json:"cents"`
	}
	postage := stageworker.JSON(func(_ context.Context, p parcel) (quote, error) {
		if p.Grams > 30_000 {
			return quote{}, stageworker.Final(errors.New("too heavy to post"))
		}
		return quote{Cents: 390 + p.Grams/10}, nil
	})

	call := &stageworker.Call{Summon: schemas.Summon{Input: schemas.Value{Inline: `{"grams": 1200}`}}}
	result, err := postage(context.Background(), call)
	fmt.Println(result.Output, err)
	// Output: {"cents":510} <nil>
}

func ExampleChain() {
	split := func(_ context.Context, x *stageworker.Exchange) error {
		x.Headers["speaker"], x.Body, _ = strings.Cut(x.Body, ": ")
		return nil
	}
	quote := func(_ context.Context, x *stageworker.Exchange) error {
		x.Body = fmt.Sprintf("%q, says the %s", x.Body, x.Headers["speaker"])
		return nil
	}

	call := &stageworker.Call{Summon: schemas.Summon{Input: schemas.Value{Inline: "prompter: Louder"}}}
	result, err := stageworker.Chain(split, quote)(context.Background(), call)
	fmt.Println(result.Output, err)
	// Output: "Louder", says the prompter <nil>
}
