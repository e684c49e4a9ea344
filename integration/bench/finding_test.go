//go:build linux

package bench

import (
	"context"
	"fmt"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const tickets = `
fsm:
  name: ticket
  initialState: read
  context:
    customer: { type: string, input: true, index: true }
    hard: { type: bool, input: true, index: true }
    reply: { type: string }
  states:
    read: { call: spender, transitions: [{ toState: ask, guards: [context.hard] }, { toState: done }] }
    ask: { requires: [{ name: reply, from: user, label: "What shall {{ context.customer }} be told?" }], transitions: [{ toState: done }] }
    done: { terminal: true }
`

// BenchmarkFinding lists half of n runs to the end through each interface, and adds all of them up. Each customer has ten.
func BenchmarkFinding(b *testing.B) {
	eachSize(b, 3000, func(b *testing.B, n int) {
		s := newServed(b)
		s.apply(tickets)
		s.worker.Handle("spender", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
			return stageworker.Result{Output: noise()}, call.Spend(schemas.Usage{Requests: 1, InputTokens: 100, Cost: 0.01})
		})
		s.rate(n, inFlight/4, func(i int) error {
			fields := map[string]any{"customer": fmt.Sprint("c", i/10), "hard": i%2 == 0}
			id, err := s.Start(s.ctx, client.Start{Machine: "ticket", Input: fmt.Sprint("kind ", i%2, " ", noise()), Context: fields})
			if err == nil {
				_, err = s.WaitParked(s.ctx, id)
			}
			return err
		})
		s.age()
		for _, c := range []struct {
			name          string
			filter        client.Filter
			flags         []string
			query, python string
		}{
			{"where", client.Filter{Where: map[string]string{"hard": "false"}}, []string{"--where", "hard=false"}, "where=hard=false", "where={'hard': False}"},
			{"search", client.Filter{Search: "kind 1"}, []string{"--search", "kind 1"}, "search=kind+1", "search='kind 1'"},
			{"asking", client.Filter{Asking: true}, []string{"--asking"}, "asking", "asking=True"},
			{"texts", client.Filter{State: "done", Texts: true}, []string{"--state", "done", "--texts"}, "state=done&texts", "state='done', texts=True"},
		} {
			s.counted(c.name+"-client", n/2, yields(s.stage, s.List(s.ctx, c.filter)))
			s.counted(c.name+"-cli", n/2, s.prints("\n", append([]string{"list", "--limit", "0", "--json"}, c.flags...)...))
			s.counted(c.name+"-http", n/2, s.pages("/v1/runs?"+c.query+"&"))
			s.inPython(c.name+"-python", n/2, "c.list("+c.python+")")
		}
		all := fmt.Sprintf(`"runs":%d,"usage":{"requests":%[1]d,`, n)
		s.counted("usage-by-machine", 1, s.prints(all, "usage", "--json"))
		s.counted("usage-by-agent", 1, s.prints(all, "usage", "--json", "--by", "agent"))
		s.counted("usage-by-field", n/10, s.prints(`"runs":10,"usage":{"requests":10,`, "usage", "--json", "--by", "customer"))
		s.counted("usage-filtered", n/10, s.prints(`"runs":5,"usage":{"requests":5,`, "usage", "--json", "--by", "customer", "--where", "hard=true"))
	})
}
