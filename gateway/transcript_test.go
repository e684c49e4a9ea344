package gateway

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/stageworker/llm"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

const harbourAgent = `
agents:
  - id: harbour
    type: react
    budget: { steps: 100 }
    model: { provider: openai, model: pilot-2, price: { input: 2, output: 8 } }
    tools:
      - { name: tides, type: function, function: tides }
      - { name: berth, type: function, function: berth, needs_approval: true }
`

// pilot calls the tool that the input names, as often as that says, and then answers.
type pilot struct{}

func (pilot) Complete(_ context.Context, request *model.Request, _ func(string)) (*model.Reply, error) {
	words, turn := strings.Fields(request.Messages[0].Text), len(request.Messages)/2
	reply := model.Message{Role: model.Assistant, Text: "Leave at **06:40**.\n\n- Fuel first\n- <b>Then</b> sail"}
	if turn < must(strconv.Atoi(words[1])) {
		reply.Text, reply.Calls = "", []model.Call{{ID: fmt.Sprint("c", turn), Name: words[0], Arguments: fmt.Sprintf(`{"day":%d}`, turn)}}
	}
	return &model.Reply{Message: reply, Usage: model.Usage{Input: 1000, Output: 50}}, nil
}

// harbour serves a model agent. Its tools wait until proceed is closed, and fail for day 1.
func (r *rig) harbour(proceed <-chan struct{}) {
	type query struct {
		Day int `json:"day"`
	}
	answer := func(ctx context.Context, q query) (string, error) {
		select {
		case <-proceed:
		case <-ctx.Done():
		}
		if q.Day == 1 {
			return "", errors.New("no table for that day")
		}
		return fmt.Sprint("High water on day ", q.Day), nil
	}
	r.Apply(harbourAgent)
	set, _ := machine.Parse(machine.File{Data: []byte(harbourAgent)})
	tools := []tool.Tool{tool.Func("tides", "The next high water.", answer), tool.Func("berth", "Books a berth.", answer)}
	agent := must(llm.New(set.Agents[0], llm.Config{Functions: tools, Model: pilot{}}))
	r.t.Cleanup(func() { _ = agent.Close() })
	r.Handle("harbour", agent.Handle)
}

func TestBrowserFollowsToolsAndReadsATranscript(t *testing.T) {
	t.Parallel()
	b, r, proceed := newBrowser(t), newRig(t), make(chan struct{})
	r.harbour(proceed)
	must(r.Client().Start(t.Context(), client.Start{Machine: "harbour", ID: "h1", Input: "tides 40"}))
	b.open(r.url + "/runs/h1")
	b.until(listening)
	close(proceed)
	b.sees("#tokens", "the tool tides ended")
	b.sees("#status", "completed")
	b.sees("#timeline", "used tides")

	b.tabTo("#read")
	b.sees("#transcript #heading", "41 requests · 41,000 tokens in, 2,050 out · cost 0.098")
	b.sees("li.user", "tides 40")
	b.until(`/^pilot-2 · 1 message · 1,000 tokens in, 50 out · cost 0.0024 · [\d.]+m?s$/.test(document.querySelector("li.request p").innerText)`)
	b.sees("li.tool", "{\"day\":0}\nHigh water on day 0")
	b.sees("li.tool.wrong", "no table for that day")
	b.tabTo("[rel=next]")
	b.sees("h2", "continued")
	b.sees("li.reply:last-child strong", "06:40")
	b.sees("li.reply:last-child", "<b>Then</b> sail")
	b.until(`!document.querySelector("[rel=next]")`)

	r.start(client.Start{Machine: "harbour", ID: "h2", Input: "berth 1"})
	b.open(r.url + "/runs/h2")
	b.sees("#timeline", "suspended")
	b.tabTo("#read")
	b.sees("li.reply", "{\"day\":0}")
}

func TestATranscriptCutsAHugeEntryAndSaysWhenItIsEmpty(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.harbour(nil)
	r.start(client.Start{Machine: "harbour", ID: "h1", Input: "tides 0 " + strings.Repeat("log ", 200_000) + "the end"})
	r.get("/runs/h1/transcript").expect(t, 200, "tides 0 log", "log the end Cut short", "Fuel first")
	r.claim("c1", "5 Tile")
	r.get("/runs/c1/transcript").expect(t, 200, "No model agent has saved anything for this run.")
	r.get("/runs/c1/transcript?after=x").expect(t, 400, "cursor")
}
