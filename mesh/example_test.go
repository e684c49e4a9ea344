package mesh_test

import (
	"context"
	"fmt"
	"os"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh"
)

// A run outlasts its mesh: the next one on the same folder takes it on.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "store")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	set, findings := machine.Parse(machine.File{Data: []byte(`
fsm:
  name: parcel
  initialState: travel
  context: { signer: { type: string } }
  states:
    travel:    { requires: [{ name: signer, from: event }], transitions: [{ toState: delivered }] }
    delivered: { terminal: true, output: "signed for by {{ context.signer }}" }`)})
	if err := findings.Err(); err != nil {
		panic(err)
	}

	m, err := mesh.Start(ctx, mesh.Config{Dir: dir, Sources: set.Sources})
	if err != nil {
		panic(err)
	}
	id, err := m.Client().Start(ctx, client.Start{Machine: "parcel"})
	if err != nil {
		panic(err)
	}
	if err := m.Close(); err != nil {
		panic(err)
	}

	if m, err = mesh.Start(ctx, mesh.Config{Dir: dir}); err != nil {
		panic(err)
	}
	defer m.Close()
	if err := m.Client().Answer(ctx, client.Answer{Run: id, Text: map[string]string{"signer": "the porter"}}); err != nil {
		panic(err)
	}
	run, err := m.Client().Wait(ctx, id)
	if err != nil {
		panic(err)
	}
	fmt.Println(*run.Output)
	// Output: signed for by the porter
}
