package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/coordinator/internal/index"
	"github.com/stagebell/stagebell/schemas"
)

// leader is one term of a coordinator's lead. Everything in it is rebuilt from the records when a term
// begins, so the cure for any doubt, such as a reconnect or a lost stream, is to begin another.
type leader struct {
	*Coordinator
	ctx     context.Context
	end     context.CancelCauseFunc
	tasks   tasks
	term    string
	began   schemas.Time
	renewed atomic.Pointer[time.Time]
	// streams holds when each stream that the term relies on was created.
	streams map[string]schemas.Time

	index       *index.Index
	runs        runs
	watch       mark
	recovery    recovery
	unconfirmed unconfirmed
	leases      leases
	queues      queues
	inbox       inbox
	outbox      outbox
	waiters     waiters
	purges      purges
	rates       rates
	gaps        sync.Map     // of an agent to the gap before its oldest summon
	starting    shares       // of admitted
	admitted    atomic.Int64 // bytes of requests that are not answered yet
}

// lead serves one term.
func (c *Coordinator) lead(s seat) {
	l := &leader{Coordinator: c, term: rand.Text()[:8], index: index.New(), streams: map[string]schemas.Time{}}
	l.ctx, l.end = context.WithCancelCause(c.ctx)
	l.renewed.Store(new(time.Now()))
	l.starting.each = maxAdmitted / 4
	c.store.DropCache()
	l.runs.init()
	l.recovery.init()
	l.outbox.init()

	reconnected := c.nc.StatusChanged(nats.RECONNECTING, nats.CONNECTED)
	defer c.nc.RemoveStatusListener(reconnected)
	watched := s.Watched
	l.tasks.Go(func() { l.holdSeat(&s) })
	if err := l.begin(watched); err != nil {
		l.end(err)
	} else {
		c.serving.Store(l)
		defer c.serving.Store(nil)
		c.log.Info().Msg("leading")
		c.led.Do(func() { close(c.leading) })
	}
	select {
	case <-reconnected:
		l.end(nats.ErrDisconnected)
	case <-l.ctx.Done():
	}
	l.tasks.Wait()
	l.waiters.dismiss()
	if c.ctx.Err() == nil {
		c.log.Warn().Err(context.Cause(l.ctx)).Msg("no longer leading")
	}
	// One that cannot lead for a lasting reason must let another try.
	if unfit := lasting(context.Cause(l.ctx)); (unfit || c.ctx.Err() != nil) && c.nc.IsConnected() {
		l.resign(s)
		select {
		case <-time.After(leaderLease):
		case <-c.ctx.Done():
		}
	}
}

func (l *leader) begin(watched schemas.Place) error {
	if err := errors.Join(l.store.Prepare(l.ctx), l.catalog.Refresh(l.ctx)); err != nil {
		return err
	}
	inbox, errInbox := l.inboxInfo(l.ctx)
	records, errRecords := l.store.Info(l.ctx, l.ns.RunStream())
	summons, errSummons := l.store.Info(l.ctx, l.ns.SummonStream())
	if err := errors.Join(errInbox, errRecords, errSummons); err != nil {
		return err
	}
	for _, info := range []*jetstream.StreamInfo{inbox, records, summons} {
		l.streams[info.Config.Name] = schemas.TimeOf(info.Created)
	}
	if l.began = l.clock.now(); records.State.Msgs > 0 {
		l.rates.since = time.Now()
	}
	l.inbox.seen.advance(inbox.State.LastSeq)
	if err := l.startWatch(watched, records); err != nil {
		return err
	}
	l.startInbox(inbox)
	l.tasks.Go(l.keepTime)
	l.tasks.Go(l.keepHouse)
	l.tasks.Go(l.keepSchedules)
	return errors.Join(
		l.subscribe(l.ctx, &l.tasks, l.ns.Write("*", "*"), l.takeWrite),
		l.subscribe(l.ctx, &l.tasks, l.ns.Worker("*"), l.welcome),
		l.serveCommands(),
		l.nc.FlushTimeout(leaderLease),
	)
}

// resign saves the next leader the wait and the replay. If it fails, they are all that is lost.
func (l *leader) resign(s seat) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), renewEvery)
	defer cancel()
	l.trimInbox(ctx)
	_ = l.announce(ctx, l.watch.reached.Load())
	s.Holder, s.Watched = "", l.watched(s.Watched)
	_ = l.writeSeat(ctx, &s)
}

// keepHouse does what needs doing about once a second, however many runs there are.
func (l *leader) keepHouse() {
	var quiet jetstream.StreamState
	for l.sleep(time.Second) {
		l.confirmSummons()
		l.leases.sweep(l.config.Lease)
		l.rates.sweep(time.Now())
		l.trimInbox(l.ctx)
		_, errInbox := l.sameStream(l.inboxInfo(l.ctx))
		_, errRecords := l.sameStream(l.store.Info(l.ctx, l.ns.RunStream()))
		summons, err := l.sameStream(l.store.Info(l.ctx, l.ns.SummonStream()))
		if err == nil {
			l.queues.check(summons.State.Consumers)
			l.findPurged(summons, quiet)
			quiet = summons.State
		}
		if err := errors.Join(errInbox, errRecords, err, l.catalog.Refresh(l.ctx)); err != nil && l.ctx.Err() == nil {
			l.setbacks.Warn().Err(err).Msg("cannot check the streams")
		}
	}
}

// findPurged resends what a queue that holds less than the records say has lost: everything, if the queue
// has not moved since it was last seen, and otherwise whatever is older than its oldest summon.
func (l *leader) findPurged(queue *jetstream.StreamInfo, last jetstream.StreamState) {
	state, before := queue.State, uint64(math.MaxUint64)
	if state.Msgs >= uint64(l.index.Summons()) || !l.recovery.idle() {
		return
	}
	if state.LastSeq != last.LastSeq || state.Msgs != last.Msgs {
		oldest := queue.TimeStamp
		if state.Msgs > 0 {
			oldest = state.FirstTime
		}
		before, _ = l.store.SeqAt(l.ctx, schemas.TimeOf(oldest.Add(-confirmAfter))) // after an error, it is 1
	}
	l.recovery.add(false, l.index.Summoning(before)...)
}

// sameStream ends the term if a stream is gone, or is not the one that the term began with.
func (l *leader) sameStream(info *jetstream.StreamInfo, err error) (*jetstream.StreamInfo, error) {
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		l.end(err)
	} else if err == nil && l.streams[info.Config.Name] != schemas.TimeOf(info.Created) {
		l.end(fmt.Errorf("stream %s has been made anew", info.Config.Name))
	}
	return info, err
}

// sleep reports whether the term outlasted the wait.
func (l *leader) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-l.ctx.Done():
		return false
	}
}

const (
	// maxAdmitted bounds the memory that unanswered requests hold. Past it, callers are told to come back.
	maxAdmitted     = 64 << 20
	requestOverhead = 4 << 10
)

// admit counts a request against the limit. If it returns true, release must follow.
func (l *leader) admit(bytes int) bool {
	if l.admitted.Add(int64(bytes+requestOverhead)) > maxAdmitted {
		l.release(bytes)
		return false
	}
	return true
}

func (l *leader) release(bytes int) { l.admitted.Add(-int64(bytes + requestOverhead)) }
