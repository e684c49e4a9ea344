package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

func TestEachStreamHasItsSubjectsAndLimits(t *testing.T) {
	onBoth(t, func(f *form) {
		kept := map[string]struct {
			subject string
			of3     int
		}{
			"Runs": {topology.Record(ns, "r"), 3}, "Memory": {topology.Memory(ns, "a.b"), 1}, "Meta": {topology.Meta(ns, "a.b"), 1}, "Values": {topology.Value(ns, "r.v.0"), 3},
			"Catalog": {topology.Catalog(ns), 3}, "Outbox": {ns.Outbox("m", "t"), 3}, "Refused": {ns.Refused(), 3},
			"Archive": {topology.Archive(ns), 3}, "Inbox": {ns.Start("m"), 3}, "Queue": {topology.Summon(ns, "a", "r", "t"), 3},
			"Triggers": {topology.Arrived(ns, "a.b"), 3}, "Early": {topology.Early(ns, "m"), 3}, "Choices": {topology.Chosen(ns, "m"), 3}, "Receipts": {topology.Receipts(ns), 3},
		}
		for name, stream := range f.all() {
			want, listed := kept[name]
			f.equal(name+" is listed here", listed, true)
			for _, text := range []string{"1", "2", "3"} {
				must(bus.Request(f.ctx, f.conn, want.subject, []byte(text), patience))
			}
			f.equal("what is in "+name, f.texts(stream), []string{"1", "2", "3"}[3-want.of3:])
		}
	})
}

func TestState(t *testing.T) {
	onBoth(t, func(f *form) {
		counts := func() []uint64 {
			s := must(f.Runs.State(f.ctx))
			return []uint64{s.First, s.Last, s.Messages, s.Subjects, min(s.Bytes, 1), uint64(s.Consumers), uint64(s.Replicas)}
		}
		f.equal("when new", counts(), []int{0, 0, 0, 0, 0, 0, 1})
		f.put("a1", "b1", "a2")
		f.equal("with three", counts(), []int{1, 3, 3, 2, 1, 0, 1})
		f.check(f.Runs.Purge(f.ctx, "", 1))
		f.equal("when trimmed", counts(), []int{2, 3, 2, 2, 1, 0, 1})
		state := must(f.Runs.State(f.ctx))
		f.equal("the first time", state.FirstTime, must(f.Runs.Get(f.ctx, streams.Query{Seq: 2})).Time)
		f.equal("times are in order", slices.IsSorted([]schemas.Time{state.Created, state.FirstTime, state.Now, schemas.TimeOf(time.Now())}), true)
		f.check(f.Runs.Purge(f.ctx, "", 0))
		f.equal("when emptied", counts(), []int{4, 3, 0, 0, 0, 0, 1})
		f.check(f.Runs.Ensure(f.ctx))
		f.equal("made once", must(f.Runs.State(f.ctx)).Created, state.Created)
	})
}

func TestStreamThatIsGone(t *testing.T) {
	onBoth(t, func(f *form) {
		f.put("a1")
		before := must(f.Runs.State(f.ctx))
		f.remove(topology.RunStream(ns))
		_, err := f.Runs.State(f.ctx)
		f.is("State", err, streams.ErrNoStream)
		_, err = f.Runs.Get(f.ctx, streams.Query{Seq: 1})
		f.is("Get", err, streams.ErrNoStream)
		f.is("Purge", f.Runs.Purge(f.ctx, "", 0), streams.ErrNoStream)
		f.is("Append", f.write(f.Runs, streams.Write{Subject: topology.Record(ns, "a")}).Err, streams.ErrNoStream)
		f.check(f.Runs.Ensure(f.ctx))
		after := must(f.Runs.State(f.ctx))
		f.equal("it is new", []any{after.Created > before.Created, after.Last}, []any{true, 0})
	})
}

func TestGet(t *testing.T) {
	onBoth(t, func(f *form) {
		for _, text := range []string{"a1", "b1", "c1", "a2", "b2"} {
			f.put(text)
		}
		f.check(f.Runs.Purge(f.ctx, topology.Record(ns, "c"), 0))
		fourth := must(f.Runs.Get(f.ctx, streams.Query{Seq: 4}))
		f.equal("the message", []any{fourth.Subject, fourth.Header.Get("Text"), fourth.Seq}, []any{topology.Record(ns, "a"), "a2", 4})
		for query, want := range map[streams.Query]string{
			{Seq: 2}:                            "b1",
			{Seq: 2, Fixed: true}:               "b1",
			{Seq: 3, Fixed: true}:               "",
			{Seq: 3}:                            "",
			{Seq: 6}:                            "",
			{LastFor: topology.Record(ns, "a")}: "a2",
			{LastFor: topology.Record(ns, "a"), Fixed: true}: "a2",
			{LastFor: topology.Record(ns, "*")}:              "b2",
			{LastFor: topology.Record(ns, ">")}:              "b2",
			{LastFor: topology.Record(ns, "c")}:              "",
			{LastFor: topology.Record(ns, "c"), Fixed: true}: "",
			{NextFor: topology.Record(ns, "b")}:              "b1",
			{Seq: 2, NextFor: topology.Record(ns, "b")}:      "b1",
			{Seq: 3, NextFor: topology.Record(ns, "b")}:      "b2",
			{Seq: 3, NextFor: ">"}:                           "a2",
			{Seq: 5, NextFor: topology.Record(ns, "a")}:      "",
			{Since: 1}:                          "a1",
			{Since: fourth.Time}:                "a2",
			{Since: fourth.Time.Add(time.Hour)}: "",
			{Since: fourth.Time, NextFor: topology.Record(ns, "b")}: "b2",
		} {
			m := must(f.Runs.Get(f.ctx, query))
			f.equal(fmt.Sprintf("%+v", query), []any{string(m.Data), m.Seq != 0}, []any{want, want != ""})
		}
	})
}

func TestStaleWriteIsRefused(t *testing.T) {
	onBoth(t, func(f *form) {
		write := func(run string, last uint64) streams.Ack {
			return f.write(f.Runs, streams.Write{Subject: topology.Record(ns, run), Data: fmt.Append(nil, run, last), Compare: true, Last: last})
		}
		f.equal("the first", write("a", 0), streams.Ack{Seq: 1})
		f.is("the first again", write("a", 0).Err, streams.ErrConflict)
		f.is("on another key's", write("b", 1).Err, streams.ErrConflict)
		f.equal("another key", write("b", 0), streams.Ack{Seq: 2})
		f.equal("the second", write("a", 1), streams.Ack{Seq: 3})
		f.is("a stale one", write("a", 1).Err, streams.ErrConflict)
		f.is("one from the future", write("a", 9).Err, streams.ErrConflict)
		f.equal("what is stored", f.texts(f.Runs), []string{"a0", "b0", "a1"})
		f.check(f.Runs.Purge(f.ctx, topology.Record(ns, "a"), 0))
		f.is("on a purged one", write("a", 3).Err, streams.ErrConflict)
		f.equal("after a purge", write("a", 0), streams.Ack{Seq: 4})
	})
}

func TestEachWriteOfManyHasItsOwnOutcome(t *testing.T) {
	onBoth(t, func(f *form) {
		last := uint64(0)
		// A real server takes many as a batch.
		for _, round := range []struct{ count, stale int }{{3, -1}, {3, 1}, {40, 1}, {streams.MaxWrites, -1}} {
			count, stale := round.count, round.stale
			writes := make([]streams.Write, count)
			for i := range writes {
				writes[i] = streams.Write{Subject: topology.Record(ns, fmt.Sprint(last, "-", i)), Data: []byte("x"), Compare: true}
			}
			if stale >= 0 {
				writes[stale].Subject = writes[0].Subject
			}
			for i, ack := range f.Runs.Append(f.ctx, writes) {
				if i == stale {
					f.is("the second to one key", ack.Err, streams.ErrConflict)
					continue
				}
				last++
				f.equal("the ack", ack, streams.Ack{Seq: last})
			}
			f.equal("the last", must(f.Runs.Get(f.ctx, streams.Query{Seq: last})).Subject, writes[count-1].Subject)
		}
	})
}

func TestWriteWithAnIDCountsOnce(t *testing.T) {
	onBoth(t, func(f *form) {
		for i, id := range []string{"x", "x", "y", "", ""} {
			ack := f.write(f.Refused, streams.Write{Subject: ns.Refused(), Data: []byte(id), ID: id})
			f.equal("the ack", ack, streams.Ack{Seq: uint64(max(i, 1))})
		}
	})
}

func TestWritesThatFail(t *testing.T) {
	onBoth(t, func(f *form) {
		f.is("too much", f.write(f.Runs, streams.Write{Subject: topology.Record(ns, "a"), Data: make([]byte, 1<<20+1)}).Err, nats.ErrMaxPayload)
		f.fill(topology.RunStream(ns))
		f.is("with no room", f.write(f.Runs, streams.Write{Subject: topology.Record(ns, "a"), Data: []byte("a1")}).Err, streams.ErrFull)
		f.equal("what is stored", f.texts(f.Runs), []string{})
		ended, end := context.WithCancel(f.ctx)
		end()
		_, err := f.Runs.Get(ended, streams.Query{Seq: 1})
		f.is("after the end", err, context.Canceled)
	})
}

func TestPurge(t *testing.T) {
	onBoth(t, func(f *form) {
		f.put("a1", "b1", "a2", "b2", "c1", "a3", "c2")
		for _, step := range []struct {
			filter  string
			through uint64
			left    string
		}{
			{topology.Record(ns, "z"), 0, "[a1 b1 a2 b2 c1 a3 c2]"},
			{topology.Record(ns, "a"), 3, "[b1 b2 c1 a3 c2]"},
			{"", 2, "[b2 c1 a3 c2]"},
			{topology.Record(ns, "c"), 0, "[b2 a3]"},
			{topology.Record(ns, ">"), 5, "[a3]"},
			{"", 0, "[]"},
		} {
			f.check(f.Runs.Purge(f.ctx, step.filter, step.through))
			f.equal(fmt.Sprint(step), f.texts(f.Runs), step.left)
		}
	})
}

func TestPagesCoverASubject(t *testing.T) {
	onBoth(t, func(f *form) {
		var all, want, got []string
		for i := range 900 {
			all = append(all, fmt.Sprint([]string{"a", "a", "b"}[i%3], i))
			if i%3 != 2 && i >= 4 {
				want = append(want, all[i])
			}
		}
		f.put(all...)
		for from := uint64(5); ; {
			page := must(f.Runs.Page(f.ctx, topology.Record(ns, "a"), from))
			if len(page) == 0 {
				break
			}
			for _, m := range page {
				f.equal("the message", []any{m.Subject, m.Header.Get("Text"), m.Time != 0}, []any{topology.Record(ns, "a"), all[m.Seq-1], true})
				got, from = append(got, string(m.Data)), m.Seq+1
			}
		}
		f.equal("the pages", got, want)
	})
}

func TestFollow(t *testing.T) {
	onBoth(t, func(f *form) {
		f.put("a1", "b1", "c1", "a2", "b2", "d1")
		f.check(f.Runs.Purge(f.ctx, topology.Record(ns, "c"), 0))
		for want, cursor := range map[string]streams.Cursor{
			"[1a1a1 2b1b1 4a2a2 5b2b2 6d1d1]": {},
			"[4a2a2 5b2b2 6d1d1]":             {From: 3},
			"[4a2a2 6d1d1]":                   {From: 2, Filters: []string{topology.Record(ns, "a"), topology.Record(ns, "d")}},
			"[4a2 5b2 6d1]":                   {Newest: true, HeadersOnly: true},
		} {
			var got []string
			f.check(f.Runs.Follow(f.ctx, cursor, func(m *streams.Message) bool {
				if m != nil {
					f.equal("the message", []any{m.Subject, m.Time != 0}, []any{topology.Record(ns, m.Header.Get("Text")[:1]), true})
					got = append(got, fmt.Sprint(m.Seq, m.Header.Get("Text"), string(m.Data)))
				}
				return m == nil || m.Seq < 6
			}))
			f.equal(fmt.Sprintf("%+v", cursor), got, want)
		}
	})
}

func TestFollowWaitsAndOutlastsAReconnect(t *testing.T) {
	onBoth(t, func(f *form) {
		follower := f.connect()
		ctx, end := context.WithCancel(f.ctx)
		taken, ended := make(chan *streams.Message, 100), make(chan error, 1)
		go func() {
			ended <- follower.Runs.Follow(ctx, streams.Cursor{From: 1}, func(m *streams.Message) bool {
				taken <- m
				return true
			})
		}()
		f.equal("it is idle", next(f, taken) == nil, true)
		for _, text := range []string{"a1", "a2", "a3"} {
			f.put(text)
			m := next(f, taken)
			for m == nil {
				m = next(f, taken)
			}
			f.equal("the message", string(m.Data), text)
			if text == "a1" {
				follower.reconnect()
			}
		}
		end()
		f.is("the end", next(f, ended), context.Canceled)
	})
}

func TestListen(t *testing.T) {
	onBoth(t, func(f *form) {
		f.put("a1")
		listen, stop, err := f.Runs.Listen(true)
		f.check(err)
		f.put("b1", "a2")
		for i, text := range []string{"b1", "a2"} {
			m := listen(f.ctx, nil)
			f.equal("the message", []any{m.Seq, m.Subject, m.Header.Get("Text"), len(m.Data)}, []any{i + 2, topology.Record(ns, text[:1]), text, 0})
		}
		stop()
		f.put("a3")
		f.equal("when woken", listen(f.ctx, time.After(50*time.Millisecond)), nil)
		ended, end := context.WithCancel(f.ctx)
		end()
		f.equal("after the end", listen(ended, nil), nil)
	})
}

func TestInboxTakesWhatIsPublished(t *testing.T) {
	onBoth(t, func(f *form) {
		type ack struct {
			Stream string
			Seq    int
			Error  *struct{}
		}
		send := func(subject string) (got ack) {
			m := &nats.Msg{Subject: subject, Header: nats.Header{protocol.VisitHeader: {"2"}}, Data: []byte("text")}
			f.check(json.Unmarshal(must(f.conn.RequestMsgWithContext(f.ctx, m)).Data, &got))
			return got
		}
		for i, subject := range []string{ns.Input("m", ""), ns.Input("m", "r"), ns.Start("m"), ns.Answer("r", ""), ns.Answer("r", "f")} {
			f.equal("the ack", send(subject), ack{Stream: topology.InboxStream(ns), Seq: i + 1})
			m := must(f.Inbox.Get(f.ctx, streams.Query{Seq: uint64(i + 1)}))
			f.equal("the message", []any{m.Subject, m.Header.Get(protocol.VisitHeader), string(m.Data)}, []any{subject, 2, "text"})
		}
		f.check(f.conn.Publish(ns.Start("m"), nil))
		f.eventually("one with no reply is stored", func() bool { return must(f.Inbox.State(f.ctx)).Last == 6 })
		f.fill(topology.InboxStream(ns))
		f.equal("refused when full", send(ns.Start("m")).Error != nil, true)
		f.remove(topology.InboxStream(ns))
		_, err := bus.Request(f.ctx, f.conn, ns.Start("m"), nil, patience)
		f.is("with no inbox", err, nats.ErrNoResponders)
	})
}

func TestFence(t *testing.T) {
	onBoth(t, func(f *form) {
		for _, count := range []int{4, 40} { // singly, and as a batch
			f.check(f.Runs.Reset(f.ctx, 1))
			f.put("a1")
			round := func(after uint64, name string) (writes []streams.Write) {
				for i := range count {
					writes = append(writes, streams.Write{
						Subject: topology.Record(ns, fmt.Sprint(name, i)), Data: []byte("x"), Compare: true, Fenced: i%2 == 0, After: after + uint64(i),
					})
				}
				return writes
			}
			acks := f.Runs.Append(f.ctx, round(0, "stale"))
			f.is("a stale fence", acks[0].Err, streams.ErrConflict)
			f.equal("the write after it, which has none", acks[1], streams.Ack{Seq: 2})
			f.is("the next fence, though its sequence is right", acks[2].Err, streams.ErrSkipped)
			f.is("the last write", acks[count-1].Err, streams.ErrSkipped)
			f.equal("the end of a sound round", f.Runs.Append(f.ctx, round(2, "sound"))[count-1], streams.Ack{Seq: uint64(2 + count)})
		}
	})
}

func TestDeleteAndReset(t *testing.T) {
	onBoth(t, func(f *form) {
		for _, text := range []string{"1", "2", "3"} {
			f.check(f.write(f.Archive, streams.Write{Subject: topology.Archive(ns), Data: []byte(text)}).Err)
		}
		for _, seq := range []uint64{2, 2, 9} {
			f.check(f.Archive.Delete(f.ctx, seq))
		}
		f.equal("what is left", f.texts(f.Archive), []string{"1", "3"})

		f.put("a1")
		before := must(f.Runs.State(f.ctx))
		f.check(f.Runs.Reset(f.ctx, 100))
		after := must(f.Runs.State(f.ctx))
		f.equal("it is new", []any{after.Created > before.Created, after.Messages, after.Last}, []any{true, 0, 99})
		f.equal("its first write", f.write(f.Runs, streams.Write{Subject: topology.Record(ns, "a"), Compare: true, Fenced: true, After: 99}), streams.Ack{Seq: 100})
	})
}
