package graph_test

import (
	"fmt"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph"
)

func ExampleMermaid() {
	set, findings := machine.Parse(machine.File{Data: []byte(`fsm:
  name: nap
  initialState: doze
  states:
    doze:  { transitions: [{ toState: awake, after: 20m }] }
    awake: { terminal: true }`)})
	if err := findings.Err(); err != nil {
		panic(err)
	}
	fmt.Print(graph.Mermaid(set.Callee("nap").Machine, graph.Marks{}))
	// Output:
	// flowchart TD
	//   s0(["<b>nap</b>"]):::startState
	//   s1("<b>doze</b>"):::waitState
	//   s2(["<b>awake</b><br>completes"]):::endState
	//   s0 --> s1
	//   s1 -.->|"after 20m"| s2
	//   classDef endState fill:#e9f7ee,stroke:#4f9f6c,color:#1f2430
	//   classDef startState fill:#e4e7ec,stroke:#8b93a1,color:#1f2430
	//   classDef waitState fill:#fff7e3,stroke:#cfa23c,color:#1f2430
	//   linkStyle 1 stroke:#9a6a00,stroke-width:1.5px
}
