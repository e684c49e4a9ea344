//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// quickModel answers at once, within a window of 16 KiB. If it may write a field, it first does so. It returns an entry's model.
func quickModel(b *testing.B) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		if len(request) > 16<<10 {
			http.Error(w, `{"error": {"code": "context_length_exceeded", "message": "too long"}}`, http.StatusBadRequest)
			return
		}
		delta := fmt.Sprintf(`{"content": %q}`, noise())
		if bytes.Contains(request, []byte("YOUR FIELDS")) && !bytes.Contains(request, []byte("Staged log.")) {
			arguments := fmt.Sprintf(`{"field": "log", "value": {"role": "note", "text": %q}}`, noise())
			delta = fmt.Sprintf(`{"tool_calls": [{"index": 0, "id": "c", "function": {"name": "updateContext", "arguments": %q}}]}`, arguments)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"choices": [{"delta": %s, "finish_reason": "stop"}]}`+"\n\ndata: [DONE]\n\n", delta)
	}))
	b.Cleanup(server.Close)
	return fmt.Sprintf("{ provider: openai, model: m, base_url: %q }", server.URL)
}

// loop is a chat in one run, which keeps all that is said in a list.
const loop = `
fsm:
  name: loop
  initialState: ask
  policy: { maxVisits: 0 }
  context:
    message: { type: string }
    log: { type: list, default: [{ role: user, text: hello }], schema: SCHEMA }
  states:
    ask:
      onEnter: [{ assign: { message: "" } }]
      requires: [{ name: message, from: user }]
      transitions: [{ toState: done, guards: ["GUARD"] }, { toState: think }]
    think:
      call: aide
      input: "{{ context.message }}"
      writes: [WRITES]
      onExit: [{ append: { log: [{ role: user, text: "{{ context.message }}" }, { role: model, text: "{{ output }}" }] } }]
      transitions: [{ toState: ask }]
    done: { terminal: true }
`

type chatKind struct{ name, memory, guard, schema, writes string }

// chat is one conversation, on a mesh of its own. Sent counts the bytes that go to the streams of records, values and memory.
type chat struct {
	*stage
	waits   *nats.Subscription
	looping bool
	sent    atomic.Int64
}

func newChat(b *testing.B, kind chatKind, model string, turns int) *chat {
	yaml := fmt.Sprintf("agents: [{ id: aide, type: react, model: %s, memory: %s }]", model, kind.memory)
	if kind.guard != "" {
		yaml += strings.NewReplacer("GUARD", kind.guard, "SCHEMA", kind.schema, "writes: [WRITES]", kind.writes).Replace(loop)
	}
	c := &chat{stage: on(b, rig.Embedded(b, b.TempDir(), rig.Write(b, b.TempDir(), "chat.yaml", yaml))), looping: kind.guard != ""}
	nc := c.Conn()
	for _, subject := range []func(subjects.Namespace, string) string{topology.Record, topology.Value, topology.Memory} {
		must(nc.Subscribe(subject(subjects.Default, ">"), c.count))(b)
	}
	c.waits = must(nc.SubscribeSync(subjects.Default.Event("loop", "r", schemas.EventWaiting)))(b)
	c.check(nc.Flush())
	if c.looping {
		must(c.Start(c.ctx, client.Start{Machine: "loop", ID: "r"}))(b)
		must(c.waits.NextMsg(rig.Patience))(b)
	}
	for range turns {
		c.check(c.turn())
	}
	return c
}

// count leaves out what trimming moves, which is stored no more often than before.
func (c *chat) count(m *nats.Msg) {
	if m.Header.Get(stored.CopyHeader) == "" {
		c.sent.Add(int64(len(m.Data)))
	}
}

func (c *chat) turn() error {
	start := client.Start{Machine: "aide", Thread: "t", Input: noise()}
	if !c.looping {
		run, err := c.Run(c.ctx, start)
		if err == nil && run.Error != nil {
			return run.Error
		}
		return err
	}
	c.check(c.Answer(c.ctx, client.Answer{Run: "r", Context: map[string]any{"message": start.Input}}))
	_, err := c.waits.NextMsg(rig.Patience) // the client's own waits would load the whole list
	return err
}

// BenchmarkChat takes turns 51 to 150 of one conversation in turn with turns 501 to 600 of another.
func BenchmarkChat(b *testing.B) {
	const (
		item    = "{ type: object, required: [role, text], properties: { role: { enum: [user, model, note] }, text: { type: string, maxLength: 999 } } }"
		bounded = `{ minItems: 1, maxItems: 9999, items: { $ref: "#/$defs/item" }, $defs: { item: ` + item + " } }"
		counts  = "size(context.log) > 9000"
	)
	for _, kind := range []chatKind{
		{name: "thread", memory: "{}"},
		{name: "thread-with-summaries", memory: "{ last: 1000 }"},
		{"loop", "{ last: 1000 }", counts, "true", ""},
		{"loop-with-guard", "{}", "context.log.exists(m, m.text == 'bye')", "true", ""},
		{"loop-with-schema", "{}", counts, bounded, ""},
		{"loop-with-unique-items", "{}", counts, "{ uniqueItems: true, items: " + item + " }", ""},
		{"loop-that-the-model-writes", "{}", counts, bounded, "writes: [log]"},
	} {
		b.Run(kind.name, func(b *testing.B) {
			const turns, most = 100, 1.25
			model := quickModel(b)
			chats := [...]*chat{newChat(b, kind, model, 50), newChat(b, kind, model, 500)}
			var millis, sent [2][]float64
			var ratios []float64
			for turn := range turns {
				for _, i := range [...]int{turn % 2, 1 - turn%2} {
					millis[i] = append(millis[i], chats[i].millis(chats[i].turn))
					sent[i] = append(sent[i], float64(chats[i].sent.Load()))
				}
				ratios = append(ratios, millis[1][turn]/millis[0][turn])
			}
			each := func(totals []float64) float64 { return (totals[turns-1] - totals[0]) / (turns - 1) }
			slower, bigger := median(ratios), each(sent[1])/each(sent[0])
			b.ReportMetric(median(millis[0]), "ms/turn")
			b.ReportMetric(each(sent[0]), "bytes/turn")
			b.ReportMetric(slower, "time-500/50")
			b.ReportMetric(bigger, "bytes-500/50")
			if slower > most || bigger > most {
				b.Errorf("from turn 500 a turn takes %.2f times the time, and %.2f times the bytes, of one from turn 50", slower, bigger)
			}
		})
	}
}
