package coordinator

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/inbox"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// A run of it waits for a person and an agent, then fans out, calls a child, and fails so as to undo.
const fuzzed = `
fsm:
  name: m
  initialState: ask
  policy: { budget: { tokens: 1000 } }
  context:
    text: { type: string, input: true }
    count: { type: int, input: true }
    rows: { type: list, input: true }
    scan: { type: blob, input: true }
    shaped: { type: json, input: true, schema: { type: object } }
    tags: { type: map }
    pick: { type: enum, values: [go, stop] }
    score: { type: number }
  states:
    ask:
      requires:
        - { name: pick, from: user, label: "{{ context.text }} {{ context.rows[size(context.rows) - 1] }}" }
        - { name: tags, from: event, required: false }
        - { name: score, from: { agent: a } }
      transitions: [{ toState: each }, { toState: each, after: 1h }]
    each:
      forEach: "[1, 2, 3]"
      concurrency: 2
      call: a
      writes: [rows, tags, scan, shaped]
      retry: { attempts: 2 }
      compensate: a
      transitions: [{ toState: down }]
    down: { call: child, input: x, transitions: [{ toState: end }] }
    end: { terminal: true, fail: over }
agents: [{ id: child, type: sequential, sub_agents: [a] }]
`

func fuzzedSet(f *testing.F) *machine.Set {
	set, findings := machine.Parse(machine.File{Name: "m.yaml", Data: []byte(fuzzed)})
	if err := findings.Err(); err != nil {
		f.Fatal(err)
	}
	return set
}

func begun(t testing.TB, set *machine.Set) *world.World {
	w := world.New(set.Callee)
	if err := w.Apply("r", reducer.Start{Machine: "m", Input: schemas.Value{Inline: ""}}); err != nil {
		t.Fatal(err)
	}
	w.Upload("r", []byte("uploaded"), schemas.FormatText)                               // u0
	w.Upload("r", codec.Pack(schemas.Log{Count: 1, Prev: &ring}), schemas.FormatPacked) // u1
	return w
}

// ring is a log's chunk that names itself as the one before.
var ring = schemas.Ref{ID: "u1", Format: schemas.FormatPacked, Size: int64(len(codec.Pack(
	schemas.Log{Count: 1, Prev: &schemas.Ref{ID: "u1", Format: schemas.FormatPacked, Size: 1}})))}

// wantSound plays a world to its end. Every run must be readable all along, and must end.
func wantSound(t testing.TB, w *world.World) {
	for range 100 {
		ended := true
		for _, id := range w.Runs() {
			view, err := w.View(id)
			if err == nil {
				_, err = json.Marshal([]any{view, w.History(id)})
			}
			if err != nil || view.Usage.Cost < 0 || view.Usage.InputTokens < 0 || view.Usage.OutputTokens < 0 {
				t.Fatalf("run %s is %+v: %v", id, view, err)
			}
			ended = ended && view.Status.Ended()
		}
		if ended {
			return
		}
		if len(w.Summons) > 0 {
			record, _ := w.Record(w.Summons[0].Run)
			write := protocol.Write{Output: &schemas.Value{Inline: "1"}}
			if call := reducer.OpenCall(record, w.Summons[0].Token); call != nil {
				write.Holder = call.Holder
			}
			_ = w.Write(w.Summons[0], write)
			w.Flush()
		} else if err := w.Wait(time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	t.Fatal("a run does not end")
}

func FuzzInbox(f *testing.F) {
	for _, seed := range [][3]string{
		{"input.m", "text"}, {"input.m.r", "\xff"}, {"input.a=b.c.d"}, {"answer.r.pick", " GO\r\n", "1"}, {"answer.r.tags", `{"a": [1]}`, "x"},
		{"answer.r", `{"pick": "go", "tags": {"": null}}`}, {"answer.r", "null"}, {"start.m", `{"machine": "other"}`},
		{"start.m", `{"id": "s", "thread": "t", "context": {"count": 1e3, "rows": [[]], "shaped": {}}, "text": {"scan": "bytes"}}`},
		{"start.m", `{"id": "r", "inputRef": {"id": "u0", "size": 8}, "stored": {"rows": {"id": "u1", "size": -1, "format": "packed"}}}`},
		{"start.m", `{"context": {"scan": {"ref": "u0", "size": 9223372036854775807}}}`},
	} {
		f.Add(seed[0], []byte(seed[1]), seed[2])
	}
	set := fuzzedSet(f)
	f.Fuzz(func(t *testing.T, subject string, body []byte, visit string) {
		if kind, rest, _ := strings.Cut(subject, "."); rest == "" || kind != subjects.KindInput && kind != subjects.KindStart && kind != subjects.KindAnswer {
			t.Skip("the inbox does not take it")
		}
		w := begun(t, set)
		msg := &streams.Message{Subject: "stagebell." + subject, Data: body, Header: nats.Header{protocol.VisitHeader: {visit}}}
		var about schemas.Refusal
		m, err := inbox.Parse(msg, stored.Place{Stream: 1, Seq: 1}, w.Now, &about)
		// Both become tokens of a subject.
		if about.Run != "" && naming.Check("", about.Run) != nil || about.Machine != "" && naming.CheckCallee("", about.Machine) != nil {
			t.Fatalf("it is about %+v", about)
		}
		if err != nil {
			return
		}
		_ = w.Apply(about.Run, m)
		once := len(w.History(about.Run))
		_ = w.Apply(about.Run, m)
		if len(w.History(about.Run)) != once {
			t.Fatalf("taken again, it made %+v", w.History(about.Run)[once:])
		}
		wantSound(t, w)
	})
}

func FuzzWrite(f *testing.F) {
	value := func(v any) *schemas.Value { return &schemas.Value{Inline: v} }
	for _, write := range []protocol.Write{
		{Output: value("1.5"), Usage: schemas.Usage{Requests: 1, InputTokens: 1 << 62, OutputTokens: 1 << 62, Cost: 1.5}},
		{Output: value("\xff"), Data: value([]any{nil}), Trace: &schemas.Trace{Tools: []string{"\xff"}}},
		{Structured: true, Set: map[string]schemas.Value{"score": *value(int64(2))}, Assign: map[string]schemas.Value{"pick": *value("go")}},
		{Set: map[string]schemas.Value{"rows": *value("x"), "tags": *value(map[string]any{"a": true}), "scan": {Ref: &schemas.Ref{ID: "u0", Size: 8}}}},
		{Output: &schemas.Value{Ref: &ring}, Data: &schemas.Value{Log: &schemas.Log{Count: 1, Prev: &ring}}},
		{Error: &schemas.Error{Kind: "odd", Message: "\xff", Final: true}},
		{Op: protocol.OpClaim, Holder: "h", Again: true, Redelivered: true},
		{Op: protocol.OpAlive, Usage: schemas.Usage{Requests: -1, InputTokens: -1, Cost: -1}},
		{Op: protocol.OpRelease},
		{Op: protocol.OpPut, ID: "u9", Part: 1, Bytes: []byte{1}},
		{Op: protocol.OpRecall, Memory: &protocol.MemoryRequest{Namespace: "n", Last: 1}},
	} {
		write.V = schemas.Version
		f.Add(codec.Pack(&write), false)
		f.Add(codec.Pack(&write), true)
	}
	set := fuzzedSet(f)
	f.Fuzz(func(t *testing.T, body []byte, inFanOut bool) {
		var request service.Write
		if codec.Unpack(body, &request.Write) != nil || request.Check() != nil {
			return
		}
		w := begun(t, set)
		if inFanOut {
			_ = w.Wait(time.Hour)
		}
		_ = w.Write(w.Summons[0], request.Write)
		wantSound(t, w)
	})
}

// Anyone with the bucket can write a record. The reducer may panic at one that makes no sense, which costs
// that run alone, but it must come back; and what reads a record outside an actor must not even panic.
func FuzzRecord(f *testing.F) {
	set := fuzzedSet(f)
	w := begun(f, set)
	w.OnCommit = func(ready *engine.Ready) { f.Add(ready.Packed) }
	looped := schemas.Log{Count: 1, Prev: &ring}
	f.Add(codec.Pack(&stored.Record{V: 1, ID: "r", Machine: "m", Context: map[string]schemas.Value{"rows": {Log: &looped}}}))
	f.Add(codec.Pack(&stored.Record{V: 1, ID: "r", Machine: "m", State: "end", Ending: schemas.StatusFailed, Undos: looped, Path: looped}))
	wantSound(f, w)
	f.Fuzz(func(t *testing.T, packed []byte) {
		record := new(stored.Record)
		if codec.Unpack(packed, record) != nil || record.V != stored.Format || set.Callee(record.Machine) == nil {
			return
		}
		_, _ = reducer.View(record, w.Loader("r"), 1<<10)
		_, _ = reducer.Events(record, w.Loader("r"))
		_, _ = w.Engine.View(record, engine.Look{})
		now := max(w.Now, record.Updated).Add(24 * time.Hour)
		inputs := []engine.Input{{Message: reducer.Tick{}, Repeat: true}}
		for i := range record.Calls {
			inputs = append(inputs, engine.Input{Message: reducer.Write{Agent: record.Calls[i].Callee, Write: &protocol.Write{Token: record.Token(&record.Calls[i])}}})
		}
		run := engine.Loaded("r", record, packed)
		ready, err := w.Engine.Step(&run, engine.Moment{Now: now}, append(inputs, engine.Input{Message: reducer.Tick{Until: now}}, engine.Input{Message: reducer.Cancel{}}))
		if err == nil && ready.Packed != nil {
			if err := codec.Unpack(ready.Packed, new(stored.Record)); err != nil {
				t.Fatalf("the next revision cannot be read: %v", err)
			}
		}
	})
}

// Every request is answered, and none with "try again" or a panic.
func FuzzAPI(f *testing.F) {
	nc := natstest.Connect(f, natstest.Server(f).ClientURL())
	c, err := Start(f.Context(), nc, Config{TrustSync: true, Sources: fuzzedSet(f).Sources})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(c.Close)
	<-c.Leading()
	seeds := []struct {
		endpoint topology.Endpoint
		body     string
	}{
		{topology.APIStart, `{"machine": "m", "id": "r", "input": "x", "text": {"count": "1"}, "stored": {"scan": {"id": "u0", "size": 0}}}`},
		{topology.APIPut, `{"run": "r", "id": "u0", "part": 0, "machine": "m", "field": "text", "size": 1}`},
		{topology.APIGet, `{"run": "r", "id": "u0", "part": -1}`},
		{topology.APIAnswer, `{"run": "r", "visit": 1, "request": "q", "ageMs": 9223372036854775807, "context": {"tags": {"a": 1}}}`},
		{topology.APIShow, `{"run": "r"}`},
		{topology.APIWait, `{"run": "r", "waitMs": -1}`},
		{topology.APIHistory, `{"run": "r", "cursor": "18446744073709551615.-1", "limit": -1}`},
		{topology.APIList, `{"machine": "m", "status": "running", "cursor": "1.r", "limit": 1}`},
		{topology.APIRefused, `{"cursor": "1"}`},
		{topology.APIWorkers, `{"cursor": "\u0000"}`},
		{topology.APIDefinitions, `{"name": "m", "catalog": 99}`},
		{topology.APIApply, `{"sources": [{"name": "x", "language": 1, "text": "{\"agents\": [{\"id\": \"x\", \"type\": \"command\"}]}"}]}`},
		{topology.APIApply, `{"sourcesRef": {"id": "u0", "size": 9223372036854775807}}`},
		{topology.APIFork, `{"run": "r", "at": "ask", "id": "f"}`},
		{topology.APIMigrate, `{"run": "r"}`},
		{topology.APIRetry, `{"run": "r", "text": {"pick": "go"}}`},
		{topology.APICancel, `{"run": "f"}`},
		{topology.APIInspect, `{"run": "r", "repair": true, "cursor": "-1.u0"}`},
		{topology.APITranscript, `{"run": "r", "cursor": "1.2.9223372036854775807.0.1", "brief": true}`},
		{topology.APIUsage, `{"by": "day", "zone": "UTC", "cursor": "a.b"}`},
		{topology.APIUsage, `{"by": "machine", "period": "2026-03"}`},
		{topology.APICensus, `{"search": "%", "error": "_", "where": {"text": "x"}}`},
		{topology.APIText, `{"run": "r", "call": "x", "seq": 9223372036854775807}`},
		{topology.APIRecent, `{"run": "r", "limit": -1}`},
	}
	for i, seed := range seeds {
		f.Add(uint8(i), []byte(seed.body))
	}
	f.Fuzz(func(t *testing.T, i uint8, body []byte) {
		var held protocol.RunRequest
		_ = json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &held)
		if held.WaitMS > 10 {
			t.Skip("the reply would be held back")
		}
		msg := &nats.Msg{Subject: topology.API(subjects.Default, seeds[int(i)%len(seeds)].endpoint), Data: body}
		if strings.HasSuffix(msg.Subject, string(topology.APIPut)) {
			msg.Header = nats.Header{protocol.PartHeader: {fmt.Sprintf("%.4000s", body)}}
		}
		reply, err := nc.RequestMsg(msg, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		if reply.Header.Get(protocol.CodeHeader) == string(schemas.CodeUnavailable) || bytes.Contains(reply.Data, []byte("could not follow it")) {
			t.Fatalf("%s: %s", msg.Subject, reply.Data)
		}
	})
}
