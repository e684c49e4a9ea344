package stageworker

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/protocol"
)

// Why a handler's context is cancelled, besides its timeout.
var (
	errClosed  = host.ErrCancelled
	errLost    = errors.New("this worker has lost the call's lease")
	errAborted = errors.New("the worker is shutting down")
	// errOvertaken gives the call back, so that its next holder starts from the journal as it really is.
	errOvertaken = errors.New("a former holder of the call has saved that checkpoint")
)

// What JetStream takes on a summon's reply subject.
var (
	ackDone     = []byte("+ACK")
	ackProgress = []byte("+WPI")
	ackTerm     = []byte("+TERM")
)

// stop cancels the handler. The first cause stands, unless the lease is lost later.
// It is called with q.mu held.
func (d *delivery) stop(cause error) {
	if d.stopped == nil || errors.Is(cause, errLost) {
		d.stopped = cause
	}
	d.cancel(cause)
}

// obey acts on the verdict to any write, and returns why the call is to stop, if it is.
func (d *delivery) obey(verdict protocol.Verdict) error {
	if verdict == "" {
		return nil
	}
	d.q.mu.Lock()
	defer d.q.mu.Unlock()
	d.heard, d.unanswered = time.Now(), false
	switch verdict {
	case protocol.VerdictDone:
		d.stop(errClosed)
	case protocol.VerdictTaken:
		d.stop(errLost)
	default:
		return nil
	}
	return d.stopped
}

// keepLease is called on every tick, with q.mu held.
func (d *delivery) keepLease(now time.Time, reconnected bool) {
	if errors.Is(d.stopped, errLost) {
		return
	}
	lease := d.q.welcome.lease()
	if d.phase != reporting && now.Sub(d.heard) > lease {
		d.q.log.Warn().Str("run", d.call.Run).Stringer("lease", lease).Msg("cut off for a whole lease; stopping the call")
		d.stop(errLost)
		return
	}
	if reconnected {
		d.repeat()
	}
	every := lease / 3
	if d.unanswered {
		every = min(every, time.Second)
	}
	if reconnected || now.Sub(d.beaten) > every-tick {
		d.beaten = now
		d.beat()
	}
}

// beat tells both JetStream and the coordinator. An answer from either shows that the call is not
// being handed to another worker.
func (d *delivery) beat() {
	link := d.q.w.link
	if d.progressID == 0 {
		d.aliveID = link.listen(listener{hear: func(m *nats.Msg) { _ = d.obey(readReply(m).Verdict) }})
		d.progressID = link.listen(listener{hear: d.hearProgress})
	}
	if d.ackTo != "" {
		_ = link.send(d.ackTo, d.progressID, ackProgress)
	}
	if d.phase != claiming {
		d.unanswered = true
		_ = link.send(d.writeTo, d.aliveID, d.pack(&protocol.Write{Op: protocol.OpAlive, Usage: d.usage}))
	}
}

func (d *delivery) hearProgress(m *nats.Msg) {
	if status(m) == "" {
		d.q.mu.Lock()
		defer d.q.mu.Unlock()
		d.heard = time.Now()
		d.q.w.link.stir(d.heard)
	}
}

func (d *delivery) forgetBeats() {
	if d.progressID != 0 {
		d.q.w.link.forget(d.aliveID)
		d.q.w.link.forget(d.progressID)
	}
}

// tell needs no answer: if the word is lost, the summon comes again and its claim settles it.
func (d *delivery) tell(word []byte) {
	if d.ackTo != "" {
		_ = d.q.w.link.conn.Publish(d.ackTo, word)
	}
}

// ack does nothing after a reconnect: a restarted server may have given the sequence to another summon.
func (d *delivery) ack() {
	if d.q.w.link.epoch() == d.epoch {
		d.tell(ackDone)
	}
}

func (d *delivery) nak(delay time.Duration) {
	if delay <= 0 {
		d.tell([]byte("-NAK"))
		return
	}
	d.tell(fmt.Appendf(nil, `-NAK {"delay":%d}`, int64(delay)))
}
