package client_test

import (
	"context"
	"fmt"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/schemas"
)

const expense = `
fsm:
  name: expense
  initialState: sort
  context:
    amount:   { type: number, input: true }
    approved: { type: bool }
  states:
    sort:
      transitions: [{ toState: paid, guards: ["context.amount <= 100"] }, { toState: approve }]
    approve:
      requires: [{ name: approved, from: user, label: "Pay {{ context.amount }}?" }]
      transitions: [{ toState: paid, guards: ["context.approved"] }, { toState: declined }]
    paid:     { terminal: true, output: "paid {{ context.amount }}" }
    declined: { terminal: true, fail: not paid }
`

// startMesh stands in for `stagebell serve`.
func startMesh() *mesh.Mesh {
	set, findings := machine.Parse(machine.File{Data: []byte(expense)})
	if err := findings.Err(); err != nil {
		panic(err)
	}
	m, err := mesh.Start(context.Background(), mesh.Config{Listen: "127.0.0.1:0", Sources: set.Sources})
	if err != nil {
		panic(err)
	}
	return m
}

func Example() {
	m := startMesh()
	defer m.Close()
	ctx, url := context.Background(), m.URL()

	nc, err := client.Connect(url)
	if err != nil {
		panic(err)
	}
	defer nc.Close()
	c, err := client.New(nc, client.Config{})
	if err != nil {
		panic(err)
	}
	run, err := c.Run(ctx, client.Start{Machine: "expense", ID: "claim-17", Context: map[string]any{"amount": 80}})
	if err != nil {
		panic(err)
	}
	fmt.Println(run.Status, *run.Output)
	// Output: completed paid 80
}

func ExampleClient_Answer() {
	m := startMesh()
	defer m.Close()
	ctx, c := context.Background(), m.Client()

	id, err := c.Start(ctx, client.Start{Machine: "expense", Text: map[string]string{"amount": "412.50"}})
	if err != nil {
		panic(err)
	}
	run, err := c.Until(ctx, id, func(run *schemas.Run) bool { return run.Status == schemas.StatusWaiting })
	if err != nil {
		panic(err)
	}
	question := run.Waiting[0]
	fmt.Println(question.Label)

	answer := client.Answer{Run: question.Run, Visit: question.Visit, Context: map[string]any{question.Field: false}}
	if err := c.Answer(ctx, answer); err != nil {
		panic(err)
	}
	if run, err = c.Wait(ctx, id); err != nil {
		panic(err)
	}
	fmt.Println(run.Status, run.Error.Message)
	// Output:
	// Pay 412.5?
	// failed not paid
}

func ExampleClient_Follow() {
	m := startMesh()
	defer m.Close()
	ctx, c := context.Background(), m.Client()

	id, err := c.Start(ctx, client.Start{Machine: "expense", Context: map[string]any{"amount": 12}})
	if err != nil {
		panic(err)
	}
	for event, err := range c.Follow(ctx, id) {
		if err != nil {
			panic(err)
		}
		fmt.Println(event.Seq, event.Type)
	}
	// Output:
	// 1 started
	// 2 entered
	// 3 entered
	// 4 completed
}

func ExampleBulk() {
	m := startMesh()
	defer m.Close()
	ctx, c := context.Background(), m.Client()
	for _, id := range []string{"claim-1", "claim-2"} {
		if _, err := c.Start(ctx, client.Start{Machine: "expense", ID: id, Context: map[string]any{"amount": 240}}); err != nil {
			panic(err)
		}
	}

	unanswered := client.Filter{Machine: "expense", Asking: true, Until: time.Now(), Oldest: true}
	err := client.Bulk(ctx, c.List(ctx, unanswered), func(ctx context.Context, run schemas.Summary) error {
		return c.Cancel(ctx, run.ID)
	}, func(run schemas.Summary, err error) {
		fmt.Println(run.ID, err)
	})
	if err != nil {
		panic(err)
	}
	// Output:
	// claim-1 <nil>
	// claim-2 <nil>
}
