//go:build linux

package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const ns = subjects.Default

// published sends n messages by plain request, and returns their rate up to when the last is applied.
func (s *stage) published(n int, subject func(i int) string, applied func(*schemas.Run) bool, last string) float64 {
	js := must(jetstream.New(s.Conn()))(s.b)
	return float64(n) * 1000 / s.millis(func() error {
		send := func(i int) error {
			_, err := js.Publish(s.ctx, subject(i), []byte(payload))
			return err
		}
		s.rate(n-1, inFlight, send)
		s.check(send(n - 1))
		for {
			if run, err := s.Show(s.ctx, last); err == nil && applied(run) || s.ctx.Err() != nil {
				return err
			}
		}
	})
}

func BenchmarkStartsAndAnswers(b *testing.B) {
	sizes(b, 3000, func(s *stage, n int) {
		id := func(prefix string, i int) string { return prefix + strconv.Itoa(i) }
		byClient := s.rate(n, inFlight, s.park("c"))
		bySubject := s.published(n, func(i int) string { return ns.Input("gate", id("s", i)) }, func(*schemas.Run) bool { return true }, id("s", n-1))
		s.b.ReportMetric(byClient, "client-starts/s")
		s.b.ReportMetric(bySubject, "subject-starts/s")
		s.b.ReportMetric(bySubject/byClient, "subject/client")
		s.b.ReportMetric(s.rate(n, inFlight, func(i int) error {
			return s.Answer(s.ctx, client.Answer{Run: id("c", i), Text: map[string]string{"reply": payload}})
		}), "client-answers/s")
		s.b.ReportMetric(s.published(n, func(i int) string { return ns.Answer(id("s", i), "reply") },
			func(run *schemas.Run) bool { return run.Status.Ended() }, id("s", n-1)), "subject-answers/s")
		s.b.ReportMetric(s.p50(15, func(i int) error { return s.cli("start", "gate", "--id", id("cli", i)) }), "cli-start-ms")
		s.b.ReportMetric(s.p50(15, func(i int) error { return s.cli("answer", id("cli", i), "reply=yes") }), "cli-answer-ms")
		s.b.ReportMetric(s.p50(15, func(i int) error { return s.cli("show", id("cli", i)) }), "cli-show-ms")
		s.b.ReportMetric(float64(2*n)*1000/s.millis(func() error { return s.cli("list", "--limit", "0") }), "cli-listed/s")
	})
}

func BenchmarkColdCommands(b *testing.B) {
	s, dir := &stage{b: b}, b.TempDir()
	command := func(args ...string) func(int) error {
		rig.Built(b, "stagebell")
		return func(int) error {
			rig.Stagebell(b, args...).Output(b)
			return nil
		}
	}
	one := rig.Write(b, dir, "one.yaml", "agents: [{ id: line, type: sequential, sub_agents: [{ id: cat, type: command, command: [cat] }] }]")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(s.p50(21, command("run", one, "text")), "run-ms")
	b.ReportMetric(s.p50(21, command("check", rig.Root(b)+"/examples/order-saga")), "check-ms")
	for _, n := range []int{1000, schemas.MaxStates} {
		var text strings.Builder
		text.WriteString("fsm:\n  name: long\n  initialState: s1\n  states:\n")
		for i := 1; i < n; i++ {
			fmt.Fprintf(&text, "    s%d: { call: a, transitions: [{ toState: s%d, guards: [\"output != '%[1]d'\"] }, { toState: s%[3]d }] }\n", i, i+1, n)
		}
		fmt.Fprintf(&text, "    s%d: { terminal: true }\n", n)
		b.ReportMetric(s.p50(3, command("check", rig.Write(b, dir, "long.yaml", text.String()))), fmt.Sprint("check-", n, "-states-ms"))
	}
}
