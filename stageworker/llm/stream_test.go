package llm_test

import (
	"slices"
	"testing"

	"github.com/stagebell/stagebell/client"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
)

func TestTheStreamHasToolsAndNoWordsOfAFailedRequest(t *testing.T) {
	broken := fake.Reply{Body: `data: {"choices":[{"index":0,"delta":{"content":"You get 50"}}]}` + "\n\n", Header: map[string][]string{"Content-Type": {"text/event-stream"}}}
	var l ledger
	r := script(t, fake.Reply{Text: "Let me look.", Calls: calls("look", "{}").Calls}, broken, says("You get 120"))
	r.react("tools: [" + r.tool("look", l.run) + "]")
	updates, err := r.Client().FollowTokens(r.ctx, "asked")
	if err != nil {
		t.Fatal(err)
	}
	r.start(client.Start{Machine: "aide", ID: "asked", Input: "How much?"})
	var text string
	var told []string
	for u, err := range updates {
		switch {
		case err != nil:
			t.Fatal(err)
		case u.Token == nil:
		case u.Token.Tool != "":
			told = append(told, u.Token.Tool+" "+u.Token.Phase)
		case u.Token.Reset != nil:
			text = *u.Token.Reset
		default:
			text += u.Token.Text
		}
	}
	r.requests(3)
	if text != "Let me look.\nYou get 120" || !slices.Equal(told, []string{"look began", "look ended"}) {
		t.Errorf("the stream has %q and %q", text, told)
	}
}
