//go:build unix

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
)

// onLlama serves the agent "aide", whose window has 4,096 tokens. Only the server's refusals tell it so.
// On a busy machine its hundreds of requests outlast [rig.Patience], so the tests use their own contexts.
func onLlama(t *testing.T, api, keys string) *rig.Mesh {
	t.Parallel()
	url := peertools.Llama(t, peertools.TinyModel{Tool: "tide", Until: "HIGH-WATER", Answer: "Leave now."})
	return rig.Embedded(t, t.TempDir(), rig.Write(t, t.TempDir(), "f.yaml", fmt.Sprintf(`
agents:
  - id: aide
    type: react
    model: { %s, model: tiny, base_url: %q }
    system_prompt: You tell skippers when to leave.
    %s`, llamaAPIs[api], url+"/v1", keys)))
}

func TestAChatOf500TurnsOnLlamaServer(t *testing.T) {
	const turns = 500
	_, c := onLlama(t, "messages", "memory: { last: 1000 }").Client()
	var summaries, lateSummaries int64
	for i := range turns {
		run, err := c.Run(t.Context(), client.Start{Machine: "aide", Thread: "skipper", Input: fmt.Sprintf("This is question %d: can we leave port yet?", i)})
		if err != nil || run.Output == nil || *run.Output != "Leave now." {
			t.Fatalf("turn %d: %s, %v", i, schemas.JSON(run), err)
		}
		if summaries += run.Usage.Requests - 1; i >= turns/2 {
			lateSummaries += run.Usage.Requests - 1
		}
	}
	if lateSummaries == 0 || summaries > turns/10 {
		t.Errorf("there were %d requests besides the answers, %d of them in the second half", summaries, lateSummaries)
	}
}

func TestAnAgentOf200ToolCallsOnLlamaServer(t *testing.T) {
	m := onLlama(t, "chat", `budget: { steps: 250 }
    tools:
      - name: tide
        type: command
        command: [sh, -c, 'echo >> asked; n=$(wc -l < asked); [ $n -lt 200 ] && echo "reading $n: the water is still rising" || echo HIGH-WATER']`)
	_, c := m.Client()
	run, err := c.Run(t.Context(), client.Start{Machine: "aide", ID: "r", Input: "When can we leave?"})
	if err != nil || run.Output == nil || *run.Output != "Leave now." {
		t.Fatalf("got %s, %v", schemas.JSON(run), err)
	}
	counts := map[transcript.Kind]int{}
	for _, e := range jsonLines[transcript.Entry](t, m.Stagebell("transcript", "r", "--json").Output(t)) {
		if counts[e.Type]++; e.Type == transcript.KindTool && counts[e.Type] < 200 && !strings.HasPrefix(e.Text, fmt.Sprintf("reading %d:", counts[e.Type])) {
			t.Fatalf("call %d gave %q", counts[e.Type], e.Text)
		}
	}
	if counts[transcript.KindTool] != 200 || counts[transcript.KindCompacted] < 5 {
		t.Errorf("the transcript has %v", counts)
	}
}
