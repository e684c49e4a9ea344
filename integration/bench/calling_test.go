//go:build linux

package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
)

const callers = `
agents:
  - { id: by-http, type: http, url: "%s/items/{item}" }
  - { id: by-nats, type: nats, subject: mirror }
---
fsm:
  name: calls
  initialState: all
  context: { n: { type: int, input: true }, callee: { type: string, input: true } }
  agents: { echo: { canTransition: [all] }, by-http: { canTransition: [all] }, by-nats: { canTransition: [all] } }
  states:
    all:
      forEach: "lists.range(context.n)"
      call: "{{ context.callee }}"
      input: { item: "{{ item }}", text: "{{ input }}" }
      concurrency: 64
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ size(data.filter(d, json(d.output).item == d.index)) }}" }
`

// BenchmarkCallingOut has a fan-out of n calls mirrored by a Go worker, an HTTP service and a NATS service.
func BenchmarkCallingOut(b *testing.B) {
	eachSize(b, 1000, func(b *testing.B, n int) {
		mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body) // the run checks it
		}))
		defer mirror.Close()
		s := newServed(b, rig.Write(b, b.TempDir(), "calls.yaml", fmt.Sprintf(callers, mirror.URL)))
		nc := s.Conn()
		must(nc.Subscribe("mirror", func(m *nats.Msg) { _ = m.Respond(m.Data) }))(b)
		s.check(nc.Flush())
		for _, callee := range []string{"echo", "by-http", "by-nats"} {
			s.timed(callee, func() error {
				return s.run(client.Start{Machine: "calls", Input: payload, Context: map[string]any{"n": n, "callee": callee}}, strconv.Itoa(n))
			})
		}
	})
}
