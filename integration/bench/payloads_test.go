//go:build linux

package bench

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

const baskets = `
fsm:
  name: basket
  initialState: done
  context: { items: { type: list, input: true } }
  triggers:
    - { name: hook, webhook: { verify: github, secretEnv: BENCH_SECRET }, start: { id: "{{ message.id }}", set: { items: "{{ message.items }}" } } }
  states:
    done: { terminal: true, output: "{{ size(context.items) }} items" }
`

// BenchmarkPayloads starts a run with a list of n objects through each door. Ten times the usual is just under
// the most that a webhook takes.
func BenchmarkPayloads(b *testing.B) {
	eachSize(b, 1000, func(b *testing.B, n int) {
		b.Setenv("BENCH_SECRET", payload)
		s := newServed(b, "--offer", "basket")
		s.apply(baskets)
		items := make([]any, n)
		for i := range items {
			items[i] = map[string]any{"sku": rand.Text(), "cents": i, "note": "Größe \"M\",\nblau", "tags": []any{"a", "b"}}
		}
		list, want := schemas.JSON(items), fmt.Sprint(n, " items")
		// In a body, ITEMS stands for the list.
		post := func(path, body string, headers ...string) string {
			return s.send(http.MethodPost, path, strings.Replace(body, "ITEMS", list, 1), append(headers, "Content-Type", "application/json")...)
		}
		outputOf := func(run *schemas.Run, err error) string {
			s.check(err)
			return *run.Output
		}
		for door, start := range map[string]func() string{
			"client": func() string {
				return outputOf(s.Run(s.ctx, client.Start{Machine: "basket", Context: map[string]any{"items": items}}))
			},
			"v1":  func() string { return post("/v1/runs?wait=1m", `{"machine": "basket", "context": {"items": ITEMS}}`) },
			"mcp": func() string { return post("/mcp", mcpCall("basket", `{"items": ITEMS}`), mcpHeaders("basket")...) },
			"a2a": func() string {
				return post("/a2a/basket", a2aMessage(client.NewID(), `{"data": {"items": ITEMS}}`), a2aHeaders...)
			},
			"hook": func() string {
				id := client.NewID()
				body := fmt.Sprintf(`{"id": %q, "items": %s}`, id, list)
				header, signature := signed(body)
				s.send(http.MethodPost, "/hooks/basket/hook", body, header, signature)
				for {
					if run, err := s.Wait(s.ctx, id); schemas.CodeOf(err) != schemas.CodeNotFound {
						return outputOf(run, err)
					}
				}
			},
		} {
			b.ReportMetric(s.p50(9, func(int) error {
				if reply := start(); !strings.Contains(reply, want) {
					return fmt.Errorf("%s: a wrong result: %.500s", door, reply)
				}
				return nil
			}), door+"-ms")
		}
	})
}
