package stageworker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// freshFor is the age up to which a first delivery starts without a claim.
	freshFor = 2 * time.Second
	// heldPerSlot bounds the results that wait for a verdict, so that an outage stops the pulling.
	heldPerSlot = 16
)

// queue is a worker's end of one agent's queue: its slots, and the summons that it holds.
type queue struct {
	w            *Worker
	agent, entry string
	handler      atomic.Pointer[Handler]
	log          zerolog.Logger
	writePrefix  string
	greetNow     chan struct{}

	// Set by subscribe.
	base    context.Context
	inbox   string
	summons bus.Subscription

	mu        sync.Mutex // also guards what changes in each delivery
	welcome   welcome
	pullTo    string
	via       string // begins each subject, for a key that has the function's workflow
	yielding  bool   // to workers with the applied entry, or until a welcome says that there is no need
	rechecks  uint64
	sequence  uint64           // the consumer's count of deliveries, as of the last summon
	newest    nats.MsgMetadata // first deliveries come in order, so any summon up to this one may be a repeat
	credit    credit
	unserved  bool // the last pull was refused, or lost
	fruitless fruitless
	direct    direct
	busy      int // slots
	held      map[*delivery]struct{}
	cancelled map[callID]time.Time // lately: a cancel can overtake its summon
	closing   bool                 // start nothing more
	closed    bool                 // and add nothing to w.calls
}

type callID struct{ run, token string }

func newQueue(w *Worker, agent string, h Handler) *queue {
	q := &queue{
		w: w, agent: agent, entry: w.entries[agent], log: w.log.With().Str("agent", agent).Logger(),
		pullTo: topology.Pull(w.ns, agent), writePrefix: topology.Write(w.ns, agent, ""), greetNow: make(chan struct{}, 1),
		held: map[*delivery]struct{}{}, cancelled: map[callID]time.Time{},
	}
	q.handler.Store(&h)
	return q
}

func (q *queue) subscribe(base context.Context) error {
	conn := q.w.link.conn
	q.base, q.inbox = base, conn.NewInbox()+"."
	cancels, err := conn.Receive(topology.Cancel(q.w.ns, q.agent, "*", "*"), q.cancel)
	if err != nil {
		return err
	}
	context.AfterFunc(q.w.serving, cancels.Stop)
	if via := q.relay(); via != "" {
		if cancels, err = conn.Receive(via+topology.Cancel(q.w.ns, q.agent, "*", "*"), q.cancel); err != nil {
			return err
		}
		context.AfterFunc(q.w.serving, cancels.Stop)
	}
	q.summons, err = conn.Receive(q.inbox+"*", q.receive)
	return err
}

// pull asks for as many summons as there is room for. It is called with q.mu held.
func (q *queue) pull() {
	if q.closing || q.yielding || q.welcome.LeaseMS == 0 || q.w.link.offline.Load() || q.w.alone.Load() > 0 {
		return
	}
	free := min(q.w.slots-q.busy, heldPerSlot*q.w.slots-len(q.held))
	round := roundLength
	if q.direct.offered {
		round = slowRound
	}
	if batch, expires := q.credit.take(free, q.w.slots, round, time.Now); batch > 0 {
		request := fmt.Appendf(nil, `{"batch":%d,"expires":%d}`, batch, int64(expires))
		// One that fails is a lost one.
		pull := nats.Msg{Subject: q.pullTo, Reply: numbered(q.inbox, q.credit.round), Data: request}
		if q.via != "" {
			pull.Header = nats.Header{protocol.PullerHeader: {q.w.id}}
		}
		_ = q.w.link.conn.PublishMsg(&pull)
	}
}

// pullEnded takes the server's word that a pull will bring no more.
func (q *queue) pullEnded(m *nats.Msg) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if lastNumber(m.Subject) != q.credit.round {
		return
	}
	if left, err := strconv.Atoi(m.Header.Get("Nats-Pending-Messages")); err == nil {
		q.w.link.stir(time.Now())
		q.pullServed()
		q.credit.expired(left)
		q.served()
		q.pull()
		return
	}
	q.log.Debug().Str("status", status(m)).Str("reason", m.Header.Get("Description")).Msg("a pull was refused")
	q.pullFailed(time.Now(), m.Header.Get("Description"))
	q.credit.forget()
	q.credit.paused, q.unserved = time.Now().Add(pullPause), true
	q.recheck()
}

func (q *queue) receive(m *nats.Msg) {
	if strings.HasSuffix(m.Subject, directInbox) {
		q.receiveDirect(m)
		return
	}
	if status(m) != "" {
		q.pullEnded(m)
		return
	}
	if m.Reply == "" {
		m.Reply = m.Header.Get(protocol.AckHeader)
	}
	d := &delivery{q: q, ackTo: m.Reply, epoch: q.w.link.epoch(), heard: time.Now()}
	meta, err := m.Metadata()
	if err != nil {
		q.log.Error().Err(err).Msg("ignored a message that is not from the queue")
		return
	}
	err = readSummon(m.Data, &d.call.Summon)

	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.pull()
	d.prepare()
	q.pullServed()
	q.credit.came(d.heard, meta.NumPending > 0)
	q.served()
	if meta.Sequence.Consumer <= q.sequence {
		q.recheck()
	}
	q.sequence = meta.Sequence.Consumer
	switch {
	case errors.Is(err, errNewer):
		q.log.Error().Err(err).Str("subject", m.Subject).Msg("left a summon for another worker")
		d.nak(q.welcome.lease())
	case err != nil:
		q.log.Error().Err(err).Str("subject", m.Subject).Msg("dropped a summon that cannot be read")
		d.tell(ackTerm)
	default:
		q.admitQueued(d, meta)
	}
}

func readSummon(data []byte, summon *schemas.Summon) error {
	err := codec.Unpack(data, summon)
	if err != nil {
		var head struct {
			V int `json:"v"`
		}
		_ = codec.Unpack(data, &head) // a newer one need not have this version's shape
		summon.V = head.V
	}
	if summon.V > schemas.Version {
		return newer("summon", summon.V)
	}
	if err == nil && summon.Token == "" {
		err = errors.New("it has no token")
	}
	if err != nil {
		return err
	}
	return naming.Check("run id", summon.Run)
}

// admitQueued is [queue.admit] for a summon from the queue.
func (q *queue) admitQueued(d *delivery, meta *nats.MsgMetadata) {
	d.redelivered = meta.NumDelivered > 1
	behind := meta.Sequence.Stream <= q.newest.Sequence.Stream && !meta.Timestamp.After(q.newest.Timestamp)
	if !behind {
		q.newest = *meta
	}
	d.again = d.redelivered || d.call.Resent || behind || schemas.TimeOf(meta.Timestamp) < q.welcome.Since ||
		q.welcome.epoch != d.epoch || q.welcome.rechecks != q.rechecks
	q.admit(d)
}

// admit starts a delivery, or gives it back and reports false. It is called with q.mu held.
func (q *queue) admit(d *delivery) bool {
	full := q.busy >= q.w.slots || d.ackTo == "" && len(q.held) >= heldPerSlot*q.w.slots
	switch {
	case q.closed:
		d.nak(0)
	case q.closing || q.yielding || q.entry != "" && q.welcome.epoch != d.epoch || full || q.w.alone.Load() > 0:
		q.w.calls.Go(func() { d.giveBack(!d.redelivered) }) // an earlier loss stays one
	default:
		_, cancelled := q.cancelled[d.id()]
		if !d.again && !d.call.Ask && !cancelled && q.welcome.clock(d.heard).Sub(d.call.Time) <= freshFor {
			d.phase = running
		}
		d.beaten, d.came = d.heard, d.heard
		d.ctx, d.cancel = context.WithCancelCause(q.base)
		q.busy++
		q.held[d] = struct{}{}
		q.w.calls.Add(2)
		q.w.dispatch(d)
		return true
	}
	return false
}

// free gives up a slot.
func (q *queue) free() {
	q.mu.Lock()
	q.busy--
	q.pull()
	q.mu.Unlock()
	q.w.calls.Done()
}

// drop stops keeping a delivery's lease.
func (q *queue) drop(d *delivery) {
	q.mu.Lock()
	delete(q.held, d)
	d.forgetBeats()
	q.pull()
	q.mu.Unlock()
	q.w.calls.Done()
}

func (q *queue) cancel(m *nats.Msg) {
	tokens := topology.Split(m.Subject)
	id := callID{run: tokens[len(tokens)-2], token: tokens[len(tokens)-1]}
	q.mu.Lock()
	defer q.mu.Unlock()
	if id.run == protocol.EntryRun {
		q.announced(id.token)
		return
	}
	var repeats bool
	if id.token, repeats = strings.CutPrefix(id.token, protocol.RepeatPrefix); !repeats {
		q.cancelled[id] = time.Now()
	}
	for d := range q.held {
		switch {
		case d.id() != id:
		case repeats:
			d.repeat()
		default:
			d.stop(errClosed)
		}
	}
}

func (q *queue) stopAll(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closing = true
	for d := range q.held {
		d.stop(cause)
	}
}

func (q *queue) tick(now time.Time, reconnected bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if reconnected {
		q.fruitless.since = time.Time{}
		q.doubt()
		q.recheck()
	}
	if q.credit.overdue(now) {
		q.pullFailed(now, "")
	}
	if reconnected || q.credit.overdue(now) {
		q.credit.forget()
		q.unserved = true
	}
	for d := range q.held {
		d.keepLease(now, reconnected)
		if took := now.Sub(d.came); d.phase == running && took > quickCall {
			q.timed(took)
		}
	}
	if !q.wantsDirect() {
		q.withdrawOffer()
	}
	maps.DeleteFunc(q.cancelled, func(_ callID, at time.Time) bool { return now.Sub(at) > freshFor })
	q.pull()
}

// close stops the pulling, and gives back what has not started or is still on its way.
func (q *queue) close() {
	q.mu.Lock()
	q.closing = true
	q.stopClaims()
	q.withdrawOffer()
	if q.entry != "" { // workers that are behind need not wait for this one's last calls
		task.Signal(q.greetNow)
	}
	// A pull cannot be withdrawn. A summon that the server has picked for one, and then finds no
	// subscriber for, goes out again as if its worker had died. So let busy pulls run out first.
	// The relay's pulls keep their subscriber, so there all must run out.
	for (q.credit.flowing(time.Now()) || q.via != "" && q.credit.out > 0) && q.w.link.conn.IsConnected() {
		q.mu.Unlock()
		time.Sleep(lull / 10)
		q.mu.Lock()
	}
	q.mu.Unlock()
	if q.summons != nil {
		q.summons.Drain(parting)
	}
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
}
