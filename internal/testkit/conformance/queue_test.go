package conformance

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
)

const (
	agent     = "desk.clerk"
	longLease = time.Minute
	moment    = 50 * time.Millisecond
)

// puller speaks to the queue as a worker does.
type puller struct {
	*form
	inbox    string
	messages <-chan *nats.Msg
	stop     func()
}

func (f *form) puller() *puller {
	p := &puller{form: f, inbox: f.conn.NewInbox()}
	p.messages, p.stop = f.listen(f.conn, p.inbox)
	return p
}

func (p *puller) pull(batch int, expires time.Duration) {
	p.check(p.conn.PublishRequest(topology.Pull(ns, agent), p.inbox, fmt.Appendf(nil, `{"batch":%d,"expires":%d}`, batch, expires)))
	p.check(p.conn.FlushTimeout(patience))
}

// want takes a summon, with its count of deliveries.
func (p *puller) want(token string, deliveries int) *nats.Msg {
	p.Helper()
	m := next(p.form, p.messages)
	p.equal("the summon", m.Subject+" "+string(m.Data), topology.Summon(ns, agent, "r", token)+" "+token)
	p.equal("its deliveries", must(m.Metadata()).NumDelivered, deliveries)
	return m
}

func (p *puller) wantStatus(status int, left string) {
	p.Helper()
	m := next(p.form, p.messages)
	p.equal("the status", []any{m.Subject, m.Header.Get("Status"), m.Header.Get("Nats-Pending-Messages"), len(m.Data), m.Reply}, []any{p.inbox, status, left, 0, ""})
}

// wantNone pulls, and gets nothing.
func (p *puller) wantNone() {
	p.Helper()
	p.pull(1, moment)
	p.wantStatus(408, "1")
}

func (f *form) summon(agent string, tokens ...string) {
	for _, token := range tokens {
		f.check(f.write(f.Queue, streams.Write{Subject: topology.Summon(ns, agent, "r", token), Data: []byte(token), Compare: true}).Err)
	}
}

// say returns once the queue has heard a word about a summon.
func (f *form) say(m *nats.Msg, word string) {
	f.Helper()
	f.equal("the answer to "+word, len(must(bus.Request(f.ctx, f.conn, m.Reply, []byte(word), patience)).Data), 0)
}

func (f *form) wantQueued(tokens ...string) {
	f.Helper()
	f.eventually(fmt.Sprint("the queue has ", tokens), func() bool { return fmt.Sprint(f.texts(f.Queue)) == fmt.Sprint(tokens) })
}

func TestPullsBringSummonsInOrder(t *testing.T) {
	onBoth(t, func(f *form) {
		p := f.puller()
		f.summon(agent, "a", "b")
		f.summon("other", "x")
		f.summon(agent, "c")
		p.pull(1, patience)
		p.wantStatus(503, "")

		created := must(f.Queue.Open(f.ctx, agent, longLease, 0))
		f.equal("made once", must(f.Queue.Open(f.ctx, agent, longLease, 0)), created)
		p.pull(2, patience)
		stored := must(f.Queue.Get(f.ctx, streams.Query{LastFor: topology.Summon(ns, agent, "r", "a")}))
		f.equal("stored before the consumer", stored.Time < created, true)
		for i, token := range []string{"a", "b"} {
			meta := must(p.want(token, 1).Metadata())
			f.equal("the metadata", []any{meta.Stream, meta.Consumer, meta.Sequence.Stream - stored.Seq, meta.Sequence.Consumer, meta.NumPending},
				[]any{topology.SummonStream(ns), "desk=clerk", i, i + 1, 2 - i})
			f.equal("it has the first's time", meta.Timestamp.UnixMicro() == int64(stored.Time), i == 0)
		}
		p.pull(3, moment)
		p.want("c", 1)
		p.wantStatus(408, "2")
		p.pull(1, patience)
		f.check(f.Queue.Send(topology.Summon(ns, agent, "r", "d"), []byte("d")))
		p.want("d", 1)
	})
}

func TestWordsAboutASummon(t *testing.T) {
	onBoth(t, func(f *form) {
		p := f.puller()
		must(f.Queue.Open(f.ctx, agent, longLease, 0))
		f.summon(agent, "a", "b", "c")
		p.pull(3, patience)
		a, b, c := p.want("a", 1), p.want("b", 1), p.want("c", 1)
		f.say(a, "+ACK")
		f.say(b, "+TERM")
		f.wantQueued("c")
		f.say(a, "+WPI")
		f.summon(agent, "a") // its subject is empty again
		f.is("a second summon", f.write(f.Queue, streams.Write{Subject: c.Subject, Compare: true}).Err, streams.ErrConflict)

		f.say(c, "-NAK")
		p.pull(2, patience)
		second := p.want("c", 2)
		p.want("a", 1)
		asked := time.Now()
		f.say(second, `-NAK {"delay":200000000}`)
		p.pull(1, patience)
		p.want("c", 3)
		f.equal("it has waited", time.Since(asked) >= 200*time.Millisecond, true)
		f.say(c, "+ACK") // a former holder's
		f.wantQueued("a")
	})
}

func TestLeaseRunsOutUnlessItIsKept(t *testing.T) {
	onBoth(t, func(f *form) {
		const lease = time.Second
		p := f.puller()
		must(f.Queue.Open(f.ctx, agent, lease, 0))
		f.summon(agent, "kept", "left")
		asked := time.Now()
		p.pull(3, patience)
		kept := p.want("kept", 1)
		p.want("left", 1)
		f.eventually("one comes again", func() bool {
			f.say(kept, "+WPI")
			return len(p.messages) > 0
		})
		p.want("left", 2)
		f.equal("it has waited", time.Since(asked) >= lease, true)
		p.wantNone()
	})
}

func TestConcurrencyHoldsSummonsBack(t *testing.T) {
	onBoth(t, func(f *form) {
		p := f.puller()
		must(f.Queue.Open(f.ctx, agent, longLease, 1))
		f.summon(agent, "a", "b", "c", "d")
		p.pull(1, patience)
		a := p.want("a", 1)
		p.wantNone()
		p.pull(3, patience)
		f.say(a, "+ACK")
		b := p.want("b", 1)
		f.Queue.Withdraw(b.Subject)
		f.wantQueued("c", "d")
		p.pull(1, patience) // one that waits already is not woken
		p.want("c", 1)
		must(f.Queue.Open(f.ctx, agent, longLease, 2))
		p.want("d", 1)
	})
}

func TestAPausedConsumerHandsOutNothing(t *testing.T) {
	onBoth(t, func(f *form) {
		p := f.puller()
		must(f.Queue.Open(f.ctx, agent, longLease, 0))
		must(0, f.Queue.Pause(f.ctx, agent, true))
		must(f.Queue.Open(f.ctx, agent, longLease, 2)) // which leaves it paused
		f.summon(agent, "a")
		p.pull(1, patience)
		p.wantNone()
		paused := func() bool {
			all, _, err := f.Queue.Consumers(f.ctx)
			f.check(err)
			return all[agent].Paused
		}
		f.equal("paused", paused(), true)
		must(0, f.Queue.Pause(f.ctx, agent, false))
		p.want("a", 1)
		f.equal("paused", paused(), false)
	})
}

func TestPullThatNobodyListensToGetsNothing(t *testing.T) {
	onBoth(t, func(f *form) {
		gone, p := f.puller(), f.puller()
		must(f.Queue.Open(f.ctx, agent, longLease, 0))
		gone.pull(1, patience)
		gone.stop()
		p.pull(1, patience)
		f.summon(agent, "a")
		p.want("a", 1)
	})
}

func TestConsumersAreCountedAndDropped(t *testing.T) {
	onBoth(t, func(f *form) {
		p := f.puller()
		must(f.Queue.Open(f.ctx, agent, longLease, 0))
		before := must(f.Queue.State(f.ctx))
		f.equal("consumers", before.Consumers, 1)
		f.summon(agent, "a", "b", "c", "d")
		f.summon("other", "x")
		p.pull(3, patience)
		f.say(p.want("a", 1), "+ACK")
		p.want("b", 1)
		p.want("c", 1)
		f.wantQueued("b", "c", "d", "x")
		all, silent, err := f.Queue.Consumers(f.ctx)
		f.check(err)
		f.equal("the consumers", []any{all, len(silent)},
			[]any{map[string]streams.Consumer{agent: {Queued: 1, Taken: 2, Delivered: before.Last + 3, Acked: before.Last + 1}}, 0})
		f.equal("the counts", must(f.Queue.Count(f.ctx)), map[string]int{agent: 3, "other": 1})

		p.pull(2, patience)
		p.want("d", 1)
		f.Queue.Drop(agent)
		f.equal("the status", next(f, p.messages).Header.Get("Status"), 409)
		f.eventually("it is gone", func() bool { return must(f.Queue.State(f.ctx)).Consumers == 0 })
		must(f.Queue.Open(f.ctx, agent, longLease, 0))
		p.pull(1, patience)
		f.equal("the consumer's count", must(p.want("b", 1).Metadata()).Sequence.Consumer, 1)
	})
}

func TestNewQueueSharesNoSequenceWithALostOne(t *testing.T) {
	onBoth(t, func(f *form) {
		f.summon(agent, "a", "b")
		lost := must(f.Queue.State(f.ctx))
		f.remove(topology.SummonStream(ns))
		_, err := f.Queue.Open(f.ctx, agent, longLease, 0)
		f.is("Open", err, streams.ErrNoStream)
		f.check(f.Queue.Ensure(f.ctx))
		f.summon(agent, "a")
		f.equal("it is later", must(f.Queue.State(f.ctx)).First > lost.Last, true)
	})
}
