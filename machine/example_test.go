package machine_test

import (
	"fmt"

	"github.com/stagebell/stagebell/machine"
)

func ExampleParse() {
	set, findings := machine.Parse(machine.File{Name: "glossary.yaml", Data: []byte(`
agents:
  - id: glossary
    type: sequential
    sub_agents:
      - { id: words, type: command, command: [tr, -cs, A-Za-z, '\n'] }
      - { id: distinct, type: command, command: [sort, -u] }`)})
	if err := findings.Err(); err != nil {
		panic(err)
	}
	fmt.Println("start", set.Roots()[0].Name)
	for _, agent := range set.Agents {
		fmt.Println("serve", agent.ID)
	}
	// Output:
	// start glossary
	// serve glossary.words
	// serve glossary.distinct
}

func ExampleFindings() {
	_, findings := machine.Parse(machine.File{Name: "nap.yaml", Data: []byte(`fsm:
  name: nap
  initialState: doze
  states:
    doze:  { transitions: [{ toState: awak, after: 20m }] }
    awake: { terminal: true }`)})
	fmt.Println(findings.Err())
	// Output: nap.yaml:5:39: error: unknown state "awak": did you mean "awake"?
}
