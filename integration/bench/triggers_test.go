//go:build linux

package bench

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const triggered = `
fsm:
  name: order
  initialState: pay
  context: { number: { type: string, input: true, index: true }, payment: { type: string } }
  triggers:
    - { name: hook, webhook: &hook { verify: github, secretEnv: BENCH_SECRET }, start: &start { id: "{{ message.id }}", input: "{{ message.text }}", set: { number: "{{ message.id }}" } } }
    - { name: stream, nats: { stream: SHOP }, start: *start }
    - { name: paid, webhook: *hook, answer: { where: { number: "{{ message.id }}" }, set: { payment: "{{ message.text }}" } } }
  states:
    pay: { requires: [{ name: payment, from: event }], transitions: [{ toState: done }] }
    done: { terminal: true }
`

// shop is a stage with triggers.
type shop struct {
	*stage
	js      jetstream.JetStream
	web     *http.Client
	address string
}

func newShop(b *testing.B) *shop {
	const senders = 256
	b.Setenv("BENCH_SECRET", payload)
	s := &shop{address: rig.Address(b), web: &http.Client{Transport: &http.Transport{MaxConnsPerHost: senders, MaxIdleConnsPerHost: senders}}}
	s.stage = on(b, rig.Embedded(b, b.TempDir(), "--public", s.address))
	s.js = must(jetstream.New(s.Conn(), jetstream.WithDefaultTimeout(rig.Patience)))(b)
	must(s.js.CreateStream(s.ctx, jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop"}}))(b)
	s.apply(triggered)
	return s
}

func messageFor(id string) string { return fmt.Sprintf(`{"id": %q, "text": %q}`, id, payload) }

func (s *shop) post(hook, id string) error {
	body := messageFor(id)
	request := must(http.NewRequestWithContext(s.ctx, http.MethodPost, "http://"+s.address+"/hooks/order/"+hook, strings.NewReader(body)))(s.b)
	request.Header.Set(signed(body))
	reply, err := s.web.Do(request)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = errors.New(reply.Status)
	}
	if reply != nil {
		_ = reply.Body.Close()
	}
	return err
}

// await returns once a run has a status.
func (s *shop) await(id string, status schemas.Status) error {
	for ; ; time.Sleep(time.Millisecond) {
		if run, err := s.Peek(s.ctx, id); err == nil && run.Status == status || s.ctx.Err() != nil {
			return err
		}
	}
}

// through sends n messages, and returns their rate up to when the last has given its run a status.
func (s *shop) through(n int, prefix string, status schemas.Status, send func(id string) error) float64 {
	return float64(n) * 1000 / s.millis(func() error {
		s.rate(n-1, inFlight, func(i int) error { return send(fmt.Sprint(prefix, i)) })
		last := fmt.Sprint(prefix, n-1)
		s.check(send(last))
		return s.await(last, status)
	})
}

func (s *shop) hooked(n int, prefix string) float64 {
	return s.through(n, prefix, schemas.StatusWaiting, func(id string) error { return s.post("hook", id) })
}

func BenchmarkTriggers(b *testing.B) {
	const n = 10_000
	s := newShop(b)
	paid := func(id string) error { return s.post("paid", id) }
	byClient := s.through(n, "c", schemas.StatusWaiting, func(id string) error {
		_, err := s.Start(s.ctx, client.Start{Machine: "order", ID: id, Input: payload, Context: map[string]any{"number": id}})
		return err
	})
	byHook := s.hooked(n, "h")
	b.ReportMetric(byHook, "hook-starts/s")
	b.ReportMetric(byHook/byClient, "hook/client")
	b.ReportMetric(s.through(n, "s", schemas.StatusWaiting, func(id string) error {
		_, err := s.js.Publish(s.ctx, "shop", []byte(messageFor(id)))
		return err
	}), "stream-starts/s")
	b.ReportMetric(s.through(n, "h", schemas.StatusCompleted, paid), "hook-answers/s")
	b.ReportMetric(s.p50(101, func(i int) error { return s.post("hook", fmt.Sprint("one", i)) }), "hook-reply-ms")
	b.ReportMetric(s.p50(101, func(i int) error {
		s.check(paid(fmt.Sprint("one", i)))
		return s.await(fmt.Sprint("one", i), schemas.StatusCompleted)
	}), "hook-answer-ms")
}

// BenchmarkReceipts takes turns between a new mesh and one that holds a million receipts.
func BenchmarkReceipts(b *testing.B) {
	const n, receipts, atOnce = 4000, 1_000_000, 500
	fresh, aged := newShop(b), newShop(b)
	aged.hooked(2, "first")
	for range receipts / atOnce {
		some := stored.Receipts{Time: schemas.TimeOf(time.Now()), Keys: make([]stored.MessageKey, atOnce)}
		for i := range some.Keys {
			_, _ = rand.Read(some.Keys[i][:]) // it never fails
		}
		must(aged.js.Publish(aged.ctx, topology.Receipts(ns), codec.Pack(&some)))(b)
	}
	b.ReportMetric(aged.millis(func() error { // a term reads the receipts before it takes a message
		aged.Servers[0].Restart().Expect(rig.Ready)
		aged.web.CloseIdleConnections()
		aged.hooked(2, "again")
		return nil
	})/1000, "rebuild-s")
	var ratios []float64
	for round := range 5 {
		prefix := fmt.Sprint("r", round, "-")
		ratios = append(ratios, aged.hooked(n, prefix)/fresh.hooked(n, prefix))
	}
	b.ReportMetric(median(ratios), "aged/fresh")
	b.ReportMetric(aged.memoryMB("VmRSS")-fresh.memoryMB("VmRSS"), "more-MB")
}
