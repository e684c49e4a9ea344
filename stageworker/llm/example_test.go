package llm_test

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// fakeModel calls the tool "tides", and then answers with its result.
type fakeModel struct{}

func (fakeModel) Complete(_ context.Context, request *model.Request, _ func(string)) (*model.Reply, error) {
	reply := model.Message{Role: model.Assistant}
	if last := request.Messages[len(request.Messages)-1]; len(last.Results) > 0 {
		reply.Text = "Leave at " + last.Results[0].Text + "."
	} else {
		reply.Calls = []model.Call{{ID: "1", Name: "tides", Arguments: `{"port": "Oban"}`}}
	}
	return &model.Reply{Message: reply, Usage: model.Usage{Input: 20, Output: 5}}, nil
}

func Example() {
	set, findings := machine.Parse(machine.File{Data: []byte(`
agents:
  - id: harbour
    type: react
    model: { provider: openai }
    tools: [{ name: tides, type: function, function: tides.high }]`)})
	if err := findings.Err(); err != nil {
		panic(err)
	}
	type query struct {
		Port string `json:"port"`
	}
	tides := tool.Func("tides.high", "The time of the next high water.", func(_ context.Context, q query) (string, error) {
		return "06:40 from " + q.Port, nil
	})

	agent, err := llm.New(set.Agents[0], llm.Config{Functions: []tool.Tool{tides}, Model: fakeModel{}})
	if err != nil {
		panic(err)
	}
	defer agent.Close()

	// A worker would serve it, with worker.Handle("harbour", agent.Handle).
	call := &stageworker.Call{Summon: schemas.Summon{Input: schemas.Value{Inline: "When can we sail?"}}}
	result, err := agent.Handle(context.Background(), call)
	fmt.Println(result.Output, err)
	// Output: Leave at 06:40 from Oban. <nil>
}
