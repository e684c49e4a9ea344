package stageworker_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const (
	shortLease = 1500 * time.Millisecond
	longLease  = time.Minute // no beat and no redelivery comes by itself
)

func TestResultIsSentUntilItHasAVerdictAndOnlyThenAcked(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.watchAcks()
	g := newGate()
	r.serve(1, g.handle)
	check(t, r.writing.Unsubscribe()) // no responders
	token := r.summon()
	ctx := next(t, g.entered)
	g.pass()
	next(t, ctx.Done())
	r.listen()

	first := r.expect(protocol.OpResult) // no answer
	r.expect(protocol.OpResult).replyWith(protocol.Reply{Verdict: protocol.VerdictLater, RetryMS: 10})
	last := r.expect(protocol.OpResult)
	equal(t, "token", last.Token, token)
	equal(t, "holder", last.Holder, first.Holder)
	equal(t, "output", last.Output.Inline, any("filed"))
	equal(t, "acks before the verdict", len(r.acks), 0)
	first.reply(protocol.VerdictDone) // late, to an earlier try
	equal(t, "word", next(t, r.acks), "+ACK")
}

func TestWhichSummonsAreClaimed(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.watchAcks()
	claim := func(again, redelivered bool) write {
		t.Helper()
		w := r.expect(protocol.OpClaim)
		equal(t, "again, redelivered", [2]bool{w.Again, w.Redelivered}, [2]bool{again, redelivered})
		return w
	}
	var started atomic.Int64
	r.summon() // before the consumer
	r.serve(1, func(context.Context, *call) (result, error) {
		started.Add(1)
		return result{}, nil
	})
	claim(true, false).reply(protocol.VerdictDone)
	equal(t, "word", next(t, r.acks), "+ACK")

	r.summon(func(s *schemas.Summon) { s.Resent = true })
	first := claim(true, false)
	first.replyWith(protocol.Reply{Verdict: protocol.VerdictTaken, RetryMS: 60})
	equal(t, "word", next(t, r.acks), `-NAK {"delay":60000000}`)
	second := claim(true, true)
	equal(t, "the same holder", first.Holder == second.Holder, false)
	second.reply(protocol.VerdictLater)
	claim(true, true).reply(protocol.VerdictDone)
	equal(t, "word", next(t, r.acks), "+ACK")
	equal(t, "calls started", started.Load(), 0)

	r.summon(func(s *schemas.Summon) { s.Time = s.Time.Add(-3 * time.Second) })
	claim(false, false).reply(protocol.VerdictGo)
	r.expect(protocol.OpResult).reply(protocol.VerdictDone)

	r.summon(func(s *schemas.Summon) { s.Time = s.Time.Add(patience) })
	r.expect(protocol.OpResult).reply(protocol.VerdictDone)
	equal(t, "calls started", started.Load(), 2)
}

func TestCancelThatOvertakesItsSummon(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	g := newGate()
	r.serve(2, g.handle)
	held := r.summon()
	ctx := next(t, g.entered)
	// Cancels come in order, so the second shows that the first has been heard.
	check(t, r.nc.Publish(topology.Cancel(ns, agent, "r", "early"), nil))
	check(t, r.nc.Publish(topology.Cancel(ns, agent, "r", held), nil))
	next(t, ctx.Done())
	r.summon(func(s *schemas.Summon) { s.Token = "early" })
	for range 2 {
		w := next(t, r.writes)
		equal(t, "is a claim", w.Op == protocol.OpClaim, w.Token == "early")
	}
}

func TestClosedCallIsConfirmedOnlyOnceItsHandlerHasReturned(t *testing.T) {
	t.Parallel()
	r := newRig(t, shortLease)
	r.watchAcks()
	cancelled, tidied := make(chan struct{}), make(chan struct{})
	r.serve(1, func(ctx context.Context, _ *call) (result, error) {
		<-ctx.Done()
		close(cancelled)
		<-tidied
		return result{Output: "half"}, nil
	})
	r.summon()
	r.expect(protocol.OpAlive).reply(protocol.VerdictDone)
	next(t, cancelled)
	r.expect(protocol.OpAlive).reply(protocol.VerdictDone)
	close(tidied)
	w := r.expect(protocol.OpResult)
	equal(t, "only an error", w.Error != nil && w.Output == nil, true)
	equal(t, "acks before the verdict", len(r.acks), 0)
	w.reply(protocol.VerdictDone)
	equal(t, "word", next(t, r.acks), "+ACK")
}

func TestTakenCallIsCancelledAndNeverAcked(t *testing.T) {
	t.Parallel()
	r := newRig(t, shortLease)
	r.watchAcks()
	g := newGate()
	r.serve(1, g.handle)
	r.summon()
	ctx := next(t, g.entered)
	r.expect(protocol.OpAlive).reply(protocol.VerdictTaken)
	next(t, ctx.Done())
	equal(t, "redelivered", r.expect(protocol.OpClaim).Redelivered, true)
	equal(t, "words to JetStream", len(r.acks), 0)
}

func TestCallOutlivesTheCoordinatorWhileJetStreamAnswers(t *testing.T) {
	t.Parallel()
	r := newRig(t, shortLease)
	g := newGate()
	r.serve(2, g.handle)
	r.summon()
	ctx := next(t, g.entered)
	for range 7 { // two leases, unanswered
		equal(t, "op", next(t, r.writes).Op, protocol.OpAlive)
	}
	check(t, ctx.Err())
	equal(t, "deliveries", r.queue().Delivered.Consumer, 1)
}

func TestCutOffForALease(t *testing.T) {
	t.Parallel()
	r := newRig(t, shortLease)
	r.watchAcks()
	g := newGate()
	r.serve(2, g.handle)
	finished := r.summon()
	next(t, g.entered)
	g.pass()
	r.expect(protocol.OpResult)
	r.summon()
	ctx := next(t, g.entered)

	r.wire.cut()
	next(t, ctx.Done())
	for len(r.writes) > 0 {
		<-r.writes
	}
	r.wire.mend()
	for {
		// The redeliveries' claims go unanswered.
		if w := next(t, r.writes); w.Op == protocol.OpResult {
			equal(t, "the only result", w.Token, finished)
			equal(t, "output", w.Output.Inline, any("filed"))
			return
		}
	}
}

func TestAfterAReconnect(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.watchAcks()
	g := newGate()
	w := r.serve(1, g.handle)
	next(t, r.hellos)
	r.summon()
	next(t, g.entered)
	r.wire.cut()
	r.wire.mend()
	r.expect(protocol.OpAlive).reply(protocol.VerdictGo)
	equal(t, "running, by the new hello", next(t, r.hellos).Running, 1)

	g.pass()
	r.expect(protocol.OpResult).reply(protocol.VerdictDone)
	w.drain()
	check(t, next(t, w.ended))
	equal(t, "unacked summons", r.queue().NumAckPending, 1)
	equal(t, "words to JetStream", len(r.acks), 0)
}

func TestSummonsAreClaimedUntilAFreshWelcome(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	g := newGate()
	r.serve(2, g.handle)
	r.summon()
	next(t, g.entered)
	r.mute.Store(true)
	r.wire.cut()
	r.wire.mend()
	r.expect(protocol.OpAlive).reply(protocol.VerdictGo)
	r.summon()
	equal(t, "again", r.expect(protocol.OpClaim).Again, true)
}

func TestConsumerDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.serve(4, noop)
	for range 3 {
		check(t, r.stream.DeleteConsumer(t.Context(), agent))
		r.summon()
		r.complete(1)
		eventually(t, "it is acked", func() bool { return must(r.stream.Info(t.Context())).State.Msgs == 0 })
	}
}

func TestSummonOfAConsumerMadeSinceTheWelcomeIsClaimed(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.noConsumer.Store(true)
	r.serve(4, noop)
	r.summon(func(s *schemas.Summon) { s.Time = s.Time.Add(patience) })
	next(t, r.hellos)
	next(t, r.hellos) // after a pull that was refused
	must(r.work.Open(t.Context(), agent, longLease, 0))
	equal(t, "again", r.expect(protocol.OpClaim).Again, true)
}

func TestLostPullIsWrittenOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	pulls := make(chan *nats.Msg, 100)
	must(r.nc.ChanSubscribe(topology.Pull(ns, agent), pulls)) // so that a pull with no consumer gets no 503
	r.noConsumer.Store(true)
	r.serve(4, noop)
	next(t, pulls)
	must(r.work.Open(t.Context(), agent, longLease, 0))
	r.summon()
	r.complete(1)
}

func TestTakesOnlyWhatItHasSlotsFor(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	g := newGate()
	r.serve(8, g.handle)
	for range 20 {
		r.summon(func(s *schemas.Summon) { s.Time = s.Time.Add(patience) })
	}
	for range 8 {
		next(t, g.entered)
	}
	for taken := uint64(8); taken < 20; taken++ {
		equal(t, "deliveries", r.queue().Delivered.Consumer, taken)
		g.pass() // one free slot is filled, though its result is unanswered
		next(t, g.entered)
	}
}

func TestSummonWithNoSlotIsGivenBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.watchAcks()
	pulls := make(chan *nats.Msg, 100)
	must(r.nc.ChanSubscribe(topology.Pull(ns, agent), pulls))
	g := newGate()
	r.serve(1, g.handle)
	r.summon()
	next(t, g.entered)
	// As if a pull that was written off had been alive.
	check(t, r.nc.PublishRequest(topology.Pull(ns, agent), next(t, pulls).Reply, []byte(`{"batch":1}`)))
	surplus := r.summon()
	w := r.expect(protocol.OpRelease)
	equal(t, "token", w.Token, surplus)
	w.reply(protocol.VerdictDone)
	equal(t, "word", next(t, r.acks), "-NAK")
	equal(t, "more calls started", len(g.entered), 0)
}

func TestCallThatRunsAloneHasTheWorkerToItself(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.watchAcks()
	g := newGate()
	r.serve(2, g.handle)
	r.summon(func(s *schemas.Summon) { s.Resent = true })
	claim := r.expect(protocol.OpClaim)
	equal(t, "worker", claim.Worker, next(t, r.hellos).Worker)
	pulls := make(chan *nats.Msg, 100)
	must(r.nc.ChanSubscribe(topology.Pull(ns, agent), pulls))
	inbox := next(t, pulls).Reply
	claim.replyWith(protocol.Reply{Verdict: protocol.VerdictGo, Alone: true})
	next(t, g.entered)
	// As if a pull were still out.
	check(t, r.nc.PublishRequest(topology.Pull(ns, agent), inbox, []byte(`{"batch":1,"expires":1000000000}`)))
	healthy := r.summon()
	release := r.expect(protocol.OpRelease)
	equal(t, "token", release.Token, healthy)
	release.reply(protocol.VerdictGo)
	equal(t, "word", next(t, r.acks), "-NAK")
	eventually(t, "no pull is out", func() bool { return r.queue().NumWaiting == 0 })
	equal(t, "more calls started", len(g.entered), 0)

	g.pass()
	g.pass()
	r.complete(2)
}

func TestCallThatIsToRunAloneWaitsForTheOthers(t *testing.T) {
	t.Parallel()
	for _, reply := range []protocol.Reply{{Verdict: protocol.VerdictClear}, {Verdict: protocol.VerdictGo, Alone: true}} {
		r := newRig(t, longLease)
		g := newGate()
		r.serve(2, g.handle)
		neighbour := r.summon(func(s *schemas.Summon) { s.Time = s.Time.Add(patience) })
		next(t, g.entered)
		r.summon(func(s *schemas.Summon) { s.Resent = true })
		claim := r.expect(protocol.OpClaim)
		equal(t, "shared", claim.Shared, true)
		claim.replyWith(reply)
		select {
		case <-g.entered:
			t.Fatalf("after %+v, it began beside another", reply)
		case <-time.After(200 * time.Millisecond):
		}
		g.pass()
		result := r.expect(protocol.OpResult)
		equal(t, "token", result.Token, neighbour)
		result.reply(protocol.VerdictDone)
		if !reply.Alone {
			claim = r.expect(protocol.OpClaim)
			equal(t, "shared", claim.Shared, false)
			claim.replyWith(protocol.Reply{Verdict: protocol.VerdictGo, Alone: true})
		}
		next(t, g.entered)
		g.pass()
		r.complete(1)
	}
}

func TestCallRunsAloneForSixLeasesAtMost(t *testing.T) {
	t.Parallel()
	const lease = 600 * time.Millisecond
	r := newRig(t, lease)
	g := newGate()
	r.serve(2, g.handle)
	r.summon(func(s *schemas.Summon) { s.Resent = true })
	claim, granted := r.expect(protocol.OpClaim), time.Now()
	claim.replyWith(protocol.Reply{Verdict: protocol.VerdictGo, Alone: true})
	next(t, g.entered)
	equal(t, "worker", r.expect(protocol.OpAlive).Worker, claim.Worker)
	r.summon()
	for len(g.entered) == 0 {
		next(t, r.writes).reply(protocol.VerdictGo)
	}
	equal(t, "has waited", time.Since(granted) >= 6*lease, true)
}

func TestUnansweredResultsAreBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.serve(1, noop)
	for range 20 {
		r.summon(func(s *schemas.Summon) { s.Time = s.Time.Add(patience) })
	}
	sent := map[string]bool{}
	for w := r.expect(protocol.OpResult); !sent[w.Token] || len(sent) < 16; w = r.expect(protocol.OpResult) {
		sent[w.Token] = true // until the resends begin
	}
	equal(t, "deliveries", r.queue().Delivered.Consumer, 16)
	r.complete(20)
}

func TestBadSummonsBlockNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.watchAcks()
	r.serve(1, noop)
	for _, bad := range []struct {
		body []byte
		word string
	}{
		{[]byte("not MessagePack"), "+TERM"},
		{nil, "+TERM"},
		{codec.Pack(map[string]any{"v": 1, "run": "a b", "token": "t"}), "+TERM"},
		{codec.Pack(map[string]any{"v": 2, "run": []any{"of another shape"}}), `-NAK {"delay":60000000000}`},
	} {
		must(r.js.Publish(t.Context(), topology.Summon(ns, agent, "r", "bad"), bad.body))
		equal(t, "word", next(t, r.acks), bad.word)
	}
	r.summon()
	r.complete(1)
}

func TestRefusedResultBecomesAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.serve(1, noop)
	r.summon()
	r.expect(protocol.OpResult).replyWith(protocol.Reply{Verdict: protocol.VerdictInvalid, Reason: "too wide"})
	failure := r.expect(protocol.OpResult).Error
	equal(t, "kind", failure.Kind, schemas.KindInvalidOutput)
	contains(t, failure.Message, "too wide")
}

func TestMissingStoredValue(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	errs := make(chan error, 1)
	r.serve(1, func(_ context.Context, c *call) (result, error) {
		_, err := c.Input()
		errs <- err
		return result{}, err
	})
	r.summon(func(s *schemas.Summon) { s.Input = schemas.Value{Ref: &schemas.Ref{ID: "gone", Size: 9}} })
	r.expect(protocol.OpGet).reply(protocol.VerdictInvalid)
	equal(t, "is ErrNoValue", errors.Is(next(t, errs), schemas.ErrNoValue), true)
}

func TestHandlerThatIgnoresItsTimeoutKeepsItsSlot(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.watchAcks()
	stuck := make(chan struct{})
	r.serve(1, func(context.Context, *call) (result, error) {
		<-stuck
		return result{}, nil
	})
	r.summon(func(s *schemas.Summon) { s.TimeoutMS = 10 })
	second := r.summon(func(s *schemas.Summon) { s.Time = s.Time.Add(patience) })
	w := r.expect(protocol.OpResult)
	equal(t, "kind", w.Error.Kind, schemas.KindTimeout)
	w.reply(protocol.VerdictDone)
	equal(t, "word", next(t, r.acks), "+ACK")
	equal(t, "deliveries", r.queue().Delivered.Consumer, 1)
	close(stuck)
	equal(t, "the next result", r.expect(protocol.OpResult).Token, second)
}

func TestDrainGivesBackWhatHasNotStarted(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	r.watchAcks()
	g := newGate()
	w := r.serve(3, g.handle)
	r.summon()
	ctx := next(t, g.entered)
	r.summon(func(s *schemas.Summon) { s.Resent = true })
	r.expect(protocol.OpClaim)
	w.drain()
	r.expect(protocol.OpRelease).reply(protocol.VerdictDone)
	equal(t, "word", next(t, r.acks), "-NAK")
	check(t, ctx.Err())
	g.pass()
	r.complete(1)
	check(t, next(t, w.ended))
	next(t, r.hellos)
	equal(t, "leaving", next(t, r.hellos).Leaving, true)
}

func TestRunFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, longLease)
	nc := natstest.Connect(t, r.wire.url())
	for want, config := range map[string]stageworker.Config{"namespace": {Namespace: "a.b"}, "concurrency": {Concurrency: -1}} {
		contains(t, stageworker.New(nc, config).Run(t.Context()).Error(), want)
	}
	w := stageworker.New(nc, stageworker.Config{})
	w.Handle("a>", noop)
	contains(t, w.Run(t.Context()).Error(), `agent "a>"`)

	closed := r.serve(1, noop)
	contains(t, closed.Run(t.Context()).Error(), "already")
	closed.nc.Close()
	equal(t, "is ErrConnectionClosed", errors.Is(next(t, closed.ended), nats.ErrConnectionClosed), true)

	r.version.Store(schemas.Version + 1)
	contains(t, next(t, start(t, nc, 1, agent, noop).ended).Error(), "upgrade this worker")
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Fatalf("got %.300q, want it to hold %q", got, want)
	}
}
