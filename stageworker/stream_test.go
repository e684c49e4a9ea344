package stageworker_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
)

func TestAThousandStreamsArriveWholeAndBeforeTheirResults(t *testing.T) {
	t.Parallel()
	const streams, words = 1000, 200
	m := newOffice(t, 0, fmt.Sprint("forEach: context.papers, concurrency: ", streams))
	var all sync.WaitGroup
	all.Add(streams)
	start(t, natstest.Connect(t, m.URL()), streams, agent, func(_ context.Context, c *call) (result, error) {
		for i := range words {
			c.Stream(fmt.Sprint(i, "é "))
			if i == words/2 {
				all.Done()
				all.Wait()
			}
		}
		return result{}, nil
	})
	var want strings.Builder
	for i := range words {
		fmt.Fprint(&want, i, "é ")
	}
	updates := must(m.Client().TailTokens(t.Context(), "office"))
	must(m.Client().Start(t.Context(), client.Start{Machine: "office", Context: map[string]any{"papers": make([]int, streams)}}))
	texts, messages, results := map[string]string{}, 0, 0
	for u, err := range updates {
		check(t, err)
		if u.Token != nil {
			texts[u.Token.Call] += u.Token.Text
			messages++
			continue
		}
		if u.Event.Type == schemas.EventWritten {
			equal(t, "text before the result", texts[u.Event.Call], want.String())
			results++
		} else if u.Event.Type.Ending() {
			break
		}
	}
	equal(t, "results", results, streams)
	equal(t, fmt.Sprint(messages, " messages are few"), messages < streams*words/10, true)
}

func TestTokensOfATreeComeLiveAndBounded(t *testing.T) {
	t.Parallel()
	m := newOffice(t, time.Minute, "")
	m.Apply(`fsm: {name: agency, initialState: a, states: {a: {call: office, transitions: [{toState: z}]}, z: {terminal: true}}}`)
	heard := make(chan struct{})
	join(t, m, func(_ context.Context, c *call) (result, error) {
		if c.Root == "" {
			c.Stream("of another tree")
			return result{}, nil
		}
		c.Stream("live")
		<-heard
		c.Stream(strings.Repeat("\x00", 4<<20)) // which JSON makes six times as long
		return result{}, nil
	})
	updates := must(m.Client().FollowTokens(t.Context(), "tree"))
	m.Run("office", "")
	must(m.Client().Start(t.Context(), client.Start{Machine: "agency", ID: "tree"}))
	var tokens []schemas.Token
	var call schemas.Event
	for u, err := range updates {
		check(t, err)
		if u.Token != nil {
			tokens = append(tokens, *u.Token)
			if len(tokens) == 1 {
				close(heard)
			}
		} else if u.Event.Agent == agent {
			call = *u.Event
		}
	}
	equal(t, "messages", len(tokens), 2)
	equal(t, "token", tokens[0], schemas.Token{V: 1, Run: call.Run, Root: "tree", Machine: "office", State: "file", Agent: agent, Call: call.Call, Text: "live"})
	equal(t, "the flood is cut", tokens[1].Text == strings.Repeat("\x00", 128<<10)+"…", true)
}
