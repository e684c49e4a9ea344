package coordinator_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/trigger"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const hookSecret = "open sesame"

func init() { _ = os.Setenv("STAGEBELL_TEST_HOOK", hookSecret) } // parallel tests cannot set it

const till = `
fsm:
  name: till
  initialState: pay
  context:
    number: { type: string, input: true, index: true }
    note: { type: string, input: true }
    payments: { type: list }
    last: { type: bool }
  triggers:
    - name: open
      webhook: { verify: github, secretEnv: STAGEBELL_TEST_HOOK }
      when: "!has(message.draft)"
      start: { id: "{{ message.id }}", set: { number: "{{ message.number }}", note: "{{ message }}" } }
    - name: paid
      webhook: { verify: github, secretEnv: STAGEBELL_TEST_HOOK }
      answer: { where: { number: "{{ message.number }}" }, set: { payments: ["{{ message.sum }}"] } }
    - name: anyone
      webhook: { verify: github, secretEnv: STAGEBELL_TEST_HOOK }
      submitted: true
      answer: { where: { number: "{{ message.number }}" }, set: { payments: ["{{ message.sum }}"] } }
    - name: close
      webhook: { verify: github, secretEnv: STAGEBELL_TEST_HOOK }
      answer: { run: "{{ message.id }}", set: { last: true } }
  states:
    pay:
      requires: [{ name: last, from: event }, { name: payments, from: event, required: false }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ has(context.payments) ? context.payments : [] }}" }
`

// door is a coordinator with hooks.
type door struct {
	*coordinator.Coordinator
	r     *rig
	conn  *nats.Conn
	ports web.Ports
}

func (r *rig) door(yaml string) *door {
	r.t.Helper()
	d := &door{r: r, conn: natstest.Connect(r.t, r.url)}
	d.Coordinator = must(coordinator.Start(r.ctx, d.conn, coordinator.Config{
		TrustSync: true, Index: r.index, MaxBytes: r.maxBytes, Sources: r.sources(yaml), Ports: &d.ports, Log: zerolog.New(zerolog.NewTestWriter(r.t)),
	}))(r.t)
	r.t.Cleanup(d.Close)
	return d
}

// send posts a message as GitHub would.
func (d *door) send(path, body string, args ...any) {
	d.r.t.Helper()
	body = fmt.Sprintf(body, args...)
	mac := hmac.New(sha256.New, []byte(hookSecret))
	mac.Write([]byte(body))
	request, reply := httptest.NewRequest(http.MethodPost, "/hooks/"+path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	if d.ports.ServeHooks(reply, request); reply.Code != http.StatusOK {
		d.r.t.Errorf("%s: %d %s", path, reply.Code, reply.Body)
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for !holds() {
		if task.Sleep(r.ctx, 20*time.Millisecond) != nil {
			r.t.Fatal("waited in vain for " + what)
		}
	}
}

func (r *rig) streamState(name string) jetstream.StreamState {
	r.t.Helper()
	return must(r.js.Stream(r.ctx, name))(r.t).CachedInfo().State
}

// taken returns once the triggers have dealt with all that has come.
func (r *rig) taken() {
	r.t.Helper()
	r.until("the triggers to take their messages", func() bool { return r.streamState(topology.TriggerStream(ns)).Msgs == 0 })
}

func (r *rig) wantTriggered(id, want string) {
	r.t.Helper()
	r.until("run "+id, func() bool {
		_, err := r.Show(r.ctx, id)
		return err == nil
	})
	r.wantOutput(id, want)
}

func (r *rig) wantReasons(want ...string) {
	r.t.Helper()
	var reasons []string
	for refusal, err := range r.Refused(r.ctx) {
		r.check(err)
		reasons = append(reasons, refusal.Reason)
	}
	for _, text := range want {
		if len(reasons) != len(want) || !slices.ContainsFunc(reasons, func(reason string) bool { return strings.Contains(reason, text) }) {
			r.t.Fatalf("the refusals are %q, want %q", reasons, want)
		}
	}
	if want == nil && reasons != nil {
		r.t.Fatalf("the refusals are %q, want none", reasons)
	}
}

func TestAnswersFindTheirRunInOrderAndOnceThoughTheyComeEarly(t *testing.T) {
	r := newRig(t)
	d := r.door(till)
	for range 2 {
		d.send("till/paid", `{"number": 7, "sum": 1}`)
		d.send("till/paid", `{"number": "7", "sum": 2}`)
	}
	r.taken()
	if n := r.streamState(topology.EarlyStream(ns)).Msgs; n != 2 {
		t.Fatalf("%d are kept", n)
	}
	d.Close()
	d = r.door(till)
	d.send("till/open", `{"id": "a", "number": 7}`)
	d.send("till/paid", `{"number": 7, "sum": 3}`)
	d.send("till/paid", `{"number": 7, "sum": 1}`)
	r.taken()
	d.send("till/close", `{"id": "a"}`)
	r.wantTriggered("a", "[1,2,3]")

	d.send("till/close", `{"id": "b"}`)
	r.taken()
	r.start("till", "b")
	r.wantOutput("b", "[]")
	r.until("the early messages to go", func() bool { return r.streamState(topology.EarlyStream(ns)).Msgs == 0 })
	r.wantReasons()
}

func TestWhatATriggerCannotApplyIsAmongTheRefusals(t *testing.T) {
	r := newRig(t)
	d := r.door(till)
	d.send("till/open", `{"id": "a", "number": 1}`)
	d.send("till/open", `{"id": "b", "number": 1}`)
	d.send("till/open", `{"id": "c", "number": 2}`)
	d.send("till/close", `{"id": "c"}`)
	r.wantTriggered("c", "[]")
	for range 2 {
		d.send("till/open", `{"draft": true}`)
		d.send("till/open", `{"id": "a", "number": 9}`)
		d.send("till/open", `{"id": "no id", "number": 9}`)
		d.send("till/paid", `{"number": 1, "sum": 1}`)
		d.send("till/paid", `{"number": 2, "sum": 1}`)
		d.send("till/paid", `{"number": 3, "sum": 1}`)
		d.send("till/paid", `{"sum": 1}`)
		r.taken()
	}
	r.check(d.Advance(r.ctx, 25*time.Hour))
	r.until("the early message to expire", func() bool { return r.streamState(topology.EarlyStream(ns)).Msgs == 0 })
	r.wantReasons("trigger open: run a exists already", `"no id"`, `several live runs of till have number "1", such as a and b`,
		"run c has already ended as completed", `no run of till with number "3" has appeared within a day`, "trigger paid: where.number")
}

func TestATriggerKeepsSoManyEarlyMessages(t *testing.T) {
	r := newRig(t)
	d := r.door(till)
	const senders = 100
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for n := sender; n <= trigger.MaxEarly; n += senders {
				d.send("till/paid", `{"number": %d, "sum": 1}`, n)
			}
		})
	}
	sending.Wait()
	d.send("till/close", `{"id": "a"}`)
	r.taken()
	r.wantReasons("limit of 10000")
	receipts, early := r.streamState(topology.ReceiptStream(ns)), r.streamState(topology.EarlyStream(ns))
	if early.Msgs != trigger.MaxEarly+1 || early.NumSubjects != 1 || receipts.NumSubjects != 1 {
		t.Errorf("the early messages are %+v, and the receipts %+v", early, receipts)
	}
}

func TestWhereFindsASubmittersRunOnlyIfItSaysSo(t *testing.T) {
	r := newRig(t)
	d := r.door(till)
	receive(r, d.Leading())
	reply := must(r.nc.RequestWithContext(r.ctx, topology.SubmitterAPI(ns, "eve", topology.APIStart), []byte(`{"machine": "till", "id": "eves", "context": {"number": "7"}}`)))(t)
	if reply.Header.Get(protocol.CodeHeader) != "" {
		t.Fatalf("%s", reply.Data)
	}
	d.send("till/paid", `{"number": 7, "sum": 1}`)
	d.send("till/anyone", `{"number": 7, "sum": 2}`)
	r.taken()
	d.send("till/open", `{"id": "ours", "number": 7}`)
	r.taken()
	d.send("till/close", `{"id": "ours"}`)
	d.send("till/close", `{"id": "eves"}`)
	r.wantTriggered("ours", "[1]")
	r.wantTriggered("eves", "[2]")
}

func TestReceiptsOutliveAPurgeThatLeavesNoTextAndEndAfter30Days(t *testing.T) {
	r := newRig(t)
	r.index = t.TempDir()
	d := r.door(till)
	open := func() { d.send("till/open", `{"id": "zebra-run", "number": "zebra", "text": "zebra"}`) }
	d.send("till/paid", `{"number": "other", "sum": 1}`) // which stays, in front
	d.send("till/paid", `{"number": "zebra", "sum": "zebra"}`)
	r.taken()
	open()
	r.taken()
	d.send("till/close", `{"id": "zebra-run"}`)
	r.wantTriggered("zebra-run", `["zebra"]`)
	d.send("till/paid", `{"number": "zebra", "sum": "late zebra"}`)
	r.taken()
	r.wantReasons("already ended")
	r.check(r.Purge(r.ctx, "zebra-run"))
	r.check(r.AwaitErased(r.ctx))
	if holders := r.holders("zebra"); holders != nil {
		t.Fatalf("%v still have the text", holders)
	}

	d.Close()
	r.index = "" // so the receipts are read from their stream
	d = r.door(till)
	receive(r, d.Leading())
	r.check(d.Advance(r.ctx, 29*24*time.Hour))
	open()
	r.taken()
	if _, err := r.Show(r.ctx, "zebra-run"); schemas.CodeOf(err) != schemas.CodeNotFound {
		t.Fatalf("the run is back: %v", err)
	}
	r.check(d.Advance(r.ctx, 2*24*time.Hour))
	open()
	r.taken()
	must(r.Show(r.ctx, "zebra-run"))(t)
}

func TestABackupHasReceiptsAndEarlyMessages(t *testing.T) {
	r := newRig(t)
	d := r.door(till)
	d.send("till/open", `{"id": "a", "number": 1}`)
	d.send("till/close", `{"id": "a"}`)
	d.send("till/paid", `{"number": 2, "sum": 5}`)
	r.wantTriggered("a", "[]")
	r.check(r.Purge(r.ctx, "a"))
	r.taken()
	var backup bytes.Buffer
	r.check(coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, &backup))

	r = openRig(t)
	d = r.door("")
	receive(r, d.Leading())
	r.check(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())))
	d.send("till/open", `{"id": "a", "number": 1}`)
	d.send("till/open", `{"id": "b", "number": 2}`)
	r.taken()
	d.send("till/close", `{"id": "b"}`)
	r.wantTriggered("b", "[5]")
	if _, err := r.Show(r.ctx, "a"); schemas.CodeOf(err) != schemas.CodeNotFound {
		t.Fatalf("the purged run is back: %v", err)
	}
}

func TestOnlyAMeshWithTriggersHasTheirStreamsAndEachHasAShare(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 200 << 20
	shares := func() (n int, total int64) {
		for info := range r.js.ListStreams(r.ctx).Info() {
			if info.Config.MaxBytes <= 0 {
				t.Errorf("%s has no limit", info.Config.Name)
			}
			n, total = n+1, total+info.Config.MaxBytes
		}
		return n, total
	}
	d := r.door(gate)
	receive(r, d.Leading())
	before, total := shares()
	if total < r.maxBytes*99/100 {
		t.Errorf("only %d bytes are shared out", total)
	}
	must(r.Apply(r.ctx, r.sources(till)...))(t)
	d.send("till/open", `{"id": "a", "number": 1}`)
	d.send("till/close", `{"id": "a"}`)
	r.wantTriggered("a", "[]")
	if n, total := shares(); n != before+4 || total > r.maxBytes {
		t.Errorf("%d streams, after %d, have %d bytes", n, before, total)
	}
}

const reader = `
fsm:
  name: reader
  initialState: done
  triggers:
    - name: in
      nats: { stream: ORDERS, subject: orders.new }
      start: { input: "{{ message }}{{ 'kind' in headers ? headers.kind : '' }}" }
  states:
    done: { terminal: true, output: "{{ input }}" }
`

func (r *rig) wantOutputs(machine string, want ...string) {
	r.t.Helper()
	var outputs []string
	r.until(fmt.Sprint(len(want), " runs of ", machine), func() bool {
		outputs = nil
		for run, err := range r.List(r.ctx, client.Filter{Machine: machine, Status: schemas.StatusCompleted}) {
			r.check(err)
			outputs = append(outputs, *must(r.Show(r.ctx, run.ID))(r.t).Output)
		}
		return len(outputs) >= len(want)
	})
	if slices.Sort(outputs); !slices.Equal(outputs, want) {
		r.t.Fatalf("got %q, want %q", outputs, want)
	}
}

func TestAStreamIsReadFromTheApplyOnAndOnce(t *testing.T) {
	r := newRig(t)
	orders := must(r.js.CreateStream(r.ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}}))(t)
	r.publish("orders.new", "before")
	c := r.lead(gate)
	must(r.Apply(r.ctx, r.sources(reader)...))(t)
	r.publish("orders.new", "a")
	r.publish("orders.old", "other")
	must(r.js.PublishMsg(r.ctx, &nats.Msg{Subject: "orders.new", Data: []byte("b"), Header: nats.Header{"Kind": {"!"}}}))(t)
	r.wantOutputs("reader", "a", "b!")

	c.Close()
	for name := range orders.ConsumerNames(r.ctx).Name() { // so all is delivered again
		r.check(orders.DeleteConsumer(r.ctx, name))
	}
	r.publish("orders.new", "c")
	r.publish("orders.new", "\xff")
	r.publish("orders.new", strings.Repeat("x", 1000<<10))
	r.lead("")
	r.wantOutputs("reader", "a", "b!", "c")
	must(r.Apply(r.ctx, r.sources(strings.Replace(reader, "orders.new", "orders.*", 1))...))(t)
	r.publish("orders.new", "d")
	r.wantOutputs("reader", "a", "b!", "c", "d")
	r.wantReasons("neither JSON nor UTF-8", "the limit is 960 KiB")

	must(r.Apply(r.ctx, r.sources("fsm: { name: reader, initialState: z, states: { z: { terminal: true } } }")...))(t)
	r.until("the consumer to be removed", func() bool { return r.streamState("ORDERS").Consumers == 0 })
}

func TestAWorkQueueThatIsMadeAfterTheApplyIsRead(t *testing.T) {
	r := newRig(t)
	r.lead(reader)
	must(r.js.CreateStream(r.ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}, Retention: jetstream.WorkQueuePolicy}))(t)
	r.publish("orders.new", "a")
	r.wantOutputs("reader", "a")
	r.until("the message to be acknowledged", func() bool { return r.streamState("ORDERS").Msgs == 0 })
}

const refund = `
fsm:
  name: refund
  initialState: ask
  context: { sum: { type: int, input: true, index: true }, ok: { type: bool } }
  states:
    ask:
      requires: [{ name: ok, from: user, label: "Pay?" }]
      transitions: [{ toState: done, onTransition: [{ emit: { type: decided-on, data: "{{ context.ok }}" } }] }]
    done: { terminal: true, output: paid }
`

const nudge = `
fsm:
  name: nudge
  initialState: done
  triggers:
    - name: waits
      event: { machine: refund, type: waiting }
      start: { input: "1 {{ message.run }} {{ message.thread }} {{ message.indexed.sum }} {{ message.waiting[0].label }}" }
    - { name: decided, event: { machine: refund, type: decided-on }, start: { input: "2 {{ message.data }}" } }
    - { name: ended, event: { machine: refund, type: completed }, start: { input: "3 {{ message.output }}" } }
    - { name: failed, event: { machine: refund, type: failed }, start: {} }
  states:
    done: { terminal: true, output: "{{ input }}" }
`

func TestAMachineHearsAnothersEvents(t *testing.T) {
	r := newRig(t)
	r.lead(refund + "---" + nudge)
	must(r.Start(r.ctx, client.Start{Machine: "refund", ID: "r", Thread: "t", Context: map[string]any{"sum": 50}}))(t)
	r.publish(ns.Answer("r", "ok"), "true")
	r.wantOutputs("nudge", "1 r t 50 Pay?", "2 true", "3 paid")
}

func TestEventsAreHeardFromTheApplyOnWithTheirWholeOutput(t *testing.T) {
	r := newRig(t)
	const echo = `fsm: { name: refund, initialState: done, states: { done: { terminal: true, output: "{{ input }}" } } }`
	d := r.door(echo)
	must(r.Run(r.ctx, client.Start{Machine: "refund", Input: "before"}))(t)
	must(r.Apply(r.ctx, r.sources(nudge)...))(t)
	d.conn.Close() // so the next leader reads the run again
	d.Close()
	r.door(echo)
	long := strings.Repeat("long ", 50_000)
	must(r.Run(r.ctx, client.Start{Machine: "refund", Input: long}))(t)
	r.wantOutputs("nudge", "3 "+long)
	r.taken()
	r.wantOutputs("nudge", "3 "+long)
}

func TestApplyAndRollbackRefuseACycleWithWhatTheCatalogHas(t *testing.T) {
	r := newRig(t)
	loop := strings.Replace(refund, "  states:", "  triggers: [{ name: back, event: { machine: nudge, type: completed }, start: {} }]\n  states:", 1)
	r.lead(loop)
	_, err := r.Apply(r.ctx, r.sources(nudge)...)
	if schemas.CodeOf(err) != schemas.CodeRefused || !strings.Contains(err.Error(), "nudge's completed sets off trigger back of refund") {
		t.Fatalf("got %v", err)
	}
	must(r.Apply(r.ctx, r.sources(refund+"---"+nudge)...))(t)
	reply := must(r.nc.RequestWithContext(r.ctx, topology.API(ns, topology.APIRollback), []byte(`{"name": "refund"}`)))(t)
	if !bytes.Contains(reply.Data, []byte("cycle")) {
		t.Fatalf("got %s", reply.Data)
	}
}

func TestFullStreamsOfTheTriggersEmptyThemselves(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 30 << 20
	d := r.door(till)
	d.send("till/open", `{"id": "a", "number": 1}`)
	r.taken()
	filler := strings.Repeat("x", 100<<10)
	for n := range 20 { // more than the early ones have room for, and fewer than the tray has
		d.send("till/paid", `{"number": 2, "sum": %d, "filler": %q}`, n, filler)
		if n%5 == 4 {
			r.taken()
		}
	}
	refusals := 0
	for refusal, err := range r.Refused(r.ctx) {
		r.check(err)
		if refusals++; !strings.Contains(refusal.Reason, "--max-bytes") {
			t.Errorf("the reason is %s", refusal.Reason)
		}
	}
	if kept := r.streamState(topology.EarlyStream(ns)).Msgs; refusals == 0 || kept == 0 {
		t.Errorf("%d are refused, and %d kept", refusals, kept)
	}

	d.Close()
	sums := 0
	for _, size := range []int{len(filler), 1000, 0} { // until not even a small message fits
		for ; ; sums++ {
			body := fmt.Appendf(nil, `{"number": 1, "sum": %d, "filler": %q}`, sums, filler[:size])
			delivery := stored.Delivery{Key: stored.KeyOf("till", "paid", string(body)), Trigger: "paid", Body: body}
			if _, err := r.js.Publish(r.ctx, topology.Arrived(ns, "till"), codec.Pack(&delivery)); err != nil {
				break
			}
		}
	}
	r.door("")
	r.taken()
	if payments, _ := must(r.Show(r.ctx, "a"))(t).Context["payments"].([]any); len(payments) != sums || sums == 0 {
		t.Errorf("the run has %d payments, want %d", len(payments), sums)
	}
}

func TestAnAnswerThatCameInTimeWhileNobodyLedBeatsTheDeadline(t *testing.T) {
	r := newRig(t)
	d := r.door(strings.Replace(till, "[{ toState: done }]\n", "[{ toState: done }, { toState: late, after: 3s }]\n    late: { terminal: true, output: late }\n", 1))
	d.send("till/open", `{"draft": true}`) // so the streams are there
	r.start("till", "a")
	deadline := time.After(3 * time.Second)
	d.Close()
	delivery := stored.Delivery{Key: stored.KeyOf("till", "close", "1"), Trigger: "close", Body: []byte(`{"id": "a"}`)}
	r.publish(topology.Arrived(ns, "till"), string(codec.Pack(&delivery)))
	<-deadline
	r.door("")
	r.wantOutput("a", "[]")
}

func TestStartsWithOneKeyTakeTurnsInTheOrderOfTheirMessages(t *testing.T) {
	r := newRig(t)
	must(r.js.CreateStream(r.ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}}))(t)
	r.lead(strings.NewReplacer("initialState: done", "initialState: work\n  policy: { concurrency: { max: 1 } }",
		"  states:\n", "  states:\n    work: { call: clerk, transitions: [{ toState: done }] }\n").Replace(reader)).Close()
	const n = 50
	for i := range n {
		r.publish("orders.new", fmt.Sprint(i))
	}
	r.lead("")
	inputs := make(chan string, 2*n)
	r.serve("clerk", stageworker.Text(func(_ context.Context, in string) (string, error) {
		inputs <- in
		return in, nil
	}))
	for i := range n {
		if got := receive(r, inputs); got != fmt.Sprint(i) {
			t.Fatalf("message %s has the turn of %d", got, i)
		}
	}
}

func TestAPurgeWaitsForTheReceiptOfAnAnswerToAChild(t *testing.T) {
	r := newRig(t)
	d := r.door(till + `---
fsm:
  name: shop
  initialState: sell
  states: { sell: { call: till, transitions: [{ toState: done }] }, done: { terminal: true } }
`)
	receive(r, d.Leading())
	r.start("shop", "root")
	r.until("the child", func() bool { return r.count() == 2 })
	var receipts jetstream.Stream
	r.until("the stream of receipts", func() bool {
		receipts, _ = r.js.Stream(r.ctx, topology.ReceiptStream(ns))
		return receipts != nil
	})
	limitReceipts := func(bytes int32) {
		config := receipts.CachedInfo().Config
		config.MaxMsgSize = bytes
		must(r.js.UpdateStream(r.ctx, config))(t)
	}
	limitReceipts(2)
	d.send("till/close", `{"id": %q}`, r.history("root", schemas.EventDelegate)[0].ChildRun)
	must(r.Wait(r.ctx, "root"))(t)
	brief, cancel := context.WithTimeout(r.ctx, time.Second)
	defer cancel()
	if r.Purge(brief, "root") == nil {
		t.Fatal("the tree is gone, and the next leader would refuse the answer that it has taken")
	}
	limitReceipts(-1)
	r.until("the purge", func() bool { return schemas.CodeOf(r.Purge(r.ctx, "root")) == schemas.CodeNotFound })
}
