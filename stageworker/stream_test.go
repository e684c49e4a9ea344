package stageworker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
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
		c.Stream(strings.Repeat("\x00", 5<<20)) // which JSON makes six times as long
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
	equal(t, "token", tokens[0], schemas.Token{V: 1, Run: call.Run, Root: "tree", Machine: "office", State: "file", Agent: agent, Call: call.Call, Text: "live"})
	var text string
	for _, token := range tokens {
		equal(t, "a piece fits in a message", len(token.Text) <= 128<<10, true)
		text = heed(text, token)
	}
	equal(t, "the flood is cut", text == "live"+strings.Repeat("\x00", 4<<20-len("live"))+"…", true)
}

func heed(text string, token schemas.Token) string {
	if token.Reset != nil {
		return *token.Reset
	}
	return text + token.Text
}

func TestALateReaderGetsTheTextSoFarAndNoneOfAFailedAttempt(t *testing.T) {
	t.Parallel()
	m := newOffice(t, time.Minute, "retry: {attempts: 2, backoff: 1ms}")
	// Too long for one message, and of characters that a cut could split.
	long := "é" + strings.Repeat("€", 100<<10)
	spoken, heard := make(chan struct{}), make(chan struct{})
	join(t, m, func(_ context.Context, c *call) (result, error) {
		if c.Attempt > 1 {
			c.Stream("the second")
			return result{Output: "done"}, nil
		}
		c.Stream(long)
		<-heard
		return result{}, errors.New("broken off")
	})
	conn := natstest.Connect(t, m.URL())
	var raw string // what a reader has that knows only of text
	var once sync.Once
	must(conn.Subscribe(subjects.Default.Tokens("late"), func(msg *nats.Msg) {
		var token schemas.Token
		if json.Unmarshal(msg.Data, &token) == nil {
			raw += token.Text
		}
		if raw == long {
			once.Do(func() { close(spoken) })
		} else if len(raw) > len(long)+len("the second") {
			t.Error("a reset has been sent as text")
		}
	}))
	check(t, conn.Flush())
	must(m.Client().Start(t.Context(), client.Start{Machine: "office", ID: "late"}))
	<-spoken
	follow := func(then func(text string)) string {
		texts := map[string]string{}
		for u, err := range must(m.Client().FollowTokens(t.Context(), "late")) {
			check(t, err)
			if u.Token != nil {
				texts[u.Token.Call] = heed(texts[u.Token.Call], *u.Token)
				then(texts[u.Token.Call])
			}
		}
		return strings.Join(slices.Collect(maps.Values(texts)), "")
	}
	equal(t, "the text", follow(func(text string) {
		if text == long {
			close(heard)
		}
	}), "the second")
	equal(t, "the text, after the end", follow(func(string) {}), "the second")
}
