package stageworker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

type phase uint8

const (
	claiming phase = iota
	running
	reporting
)

// delivery is one summon in this worker's hands, from its arrival to its ack.
type delivery struct {
	call               Call
	q                  *queue
	ackTo              string // empty if it has come straight from the leader
	writeTo, holder    string
	epoch              uint64 // of the connection, when it came
	again, redelivered bool
	ctx                context.Context // the handler's
	untimed            context.Context // ctx, but for the timeout
	cancel             context.CancelCauseFunc
	countdown          *countdown     // or nil, with no timeout
	rejoin             func()         // or nil, unless the call runs alone
	clearBy            time.Time      // when such a call stops waiting for the others
	lost               *schemas.Error // the end of a program that had the call
	journal            journal
	stream             stream

	// Guarded by q.mu.
	phase               phase
	stopped             error
	usage               schemas.Usage
	came, heard, beaten time.Time
	unanswered          bool   // the last alive has had no verdict
	aliveID, progressID uint64 // listeners, from the first beat on
}

// prepare is called with q.mu held.
func (d *delivery) prepare() {
	d.call.delivery = d
	d.ackTo, d.writeTo = d.q.via+d.ackTo, d.q.via+d.q.writePrefix+d.call.Run
	d.holder = numbered(d.q.w.id+"-", d.q.w.holders.Add(1))
}

func (d *delivery) id() callID { return callID{run: d.call.Run, token: d.call.Token} }

func (d *delivery) pack(write *protocol.Write) []byte {
	write.V, write.Token, write.Holder = schemas.Version, d.call.Token, d.holder
	if write.Op == protocol.OpClaim || write.Op == protocol.OpAlive {
		write.Worker = d.q.w.id
	}
	return codec.Pack(write)
}

func (d *delivery) ask(ctx context.Context, write *protocol.Write) (protocol.Reply, error) {
	return d.q.w.link.ask(ctx, d.writeTo, d.pack(write))
}

// serve takes the delivery to its end. It frees the slot once, and drops the delivery once.
func (d *delivery) serve() {
	// Only this goroutine moves the phase on from claiming.
	if d.phase == claiming && !d.claim() {
		if d.rejoin != nil {
			d.rejoin()
		}
		d.cancel(nil)
		d.q.drop(d)
		d.q.free()
		return
	}
	d.run()
}

// claim asks whether to start. If not, it also settles the summon.
func (d *delivery) claim() bool {
	claim := protocol.Write{Op: protocol.OpClaim, Again: d.again, Redelivered: d.redelivered, Shared: true, Gated: true}
	reply, _ := d.ask(d.ctx, &claim)
	if reply.Verdict == protocol.VerdictClear {
		d.clearWorker()
		claim.Shared = false
		reply, _ = d.ask(d.ctx, &claim)
	}
	granted := reply.Verdict == protocol.VerdictGo
	if granted {
		d.begin(reply.Alone)
	}
	d.q.mu.Lock()
	stopped, lease := d.stopped, d.q.welcome.lease()
	if granted && stopped == nil {
		d.q.mu.Unlock()
		return true
	}
	d.stopped = errLost // no more beats, which would undo a nak's delay
	d.q.mu.Unlock()
	switch {
	case reply.Verdict == protocol.VerdictDone:
		d.ack()
	case reply.Verdict == protocol.VerdictTaken:
		d.nak(max(time.Duration(reply.RetryMS)*time.Millisecond, tick))
	case errors.Is(stopped, errClosed): // the claim may have been granted, and then the mesh waits to hear
		d.confirm()
	case errors.Is(stopped, errAborted):
		d.giveBack(true)
	case stopped == nil:
		d.q.log.Error().Str("run", d.call.Run).Str("reason", reply.Reason).Msg("a claim was refused")
		d.nak(lease)
	}
	return false
}

// begin takes up a call whose claim was granted. It stops one that would start beside a call that runs alone.
func (d *delivery) begin(alone bool) {
	d.q.mu.Lock()
	if d.rejoin == nil && !alone && d.q.w.alone.Load() > 0 {
		d.stop(errAborted)
	}
	if d.stopped == nil {
		d.phase, d.heard, d.came = running, time.Now(), time.Now()
	}
	d.q.mu.Unlock()
	if alone {
		d.clearWorker()
	}
}

func (d *delivery) run() {
	d.untimed = d.ctx
	if timeout := d.timeout(); timeout > 0 {
		d.countdown = newCountdown(d.ctx, timeout, d.reportOverdue)
		d.ctx = d.countdown
	}
	var write protocol.Write
	ctx, returned := host.With(d.ctx, hosted{d}), false
	var endSpan func(*schemas.Error)
	if tracer := observe.Tracing(); tracer != nil {
		ctx, endSpan = tracer.Handling(ctx, string(d.q.w.ns), &d.call.Summon)
	}
	defer func() { // so that it is reached after runtime.Goexit too
		if !returned {
			write = protocol.Write{Error: d.crashed(recover())}
		}
		if d.countdown != nil && d.countdown.stop() {
			write = protocol.Write{Error: d.timedOut(), Trace: write.Trace}
		}
		if d.countdown != nil && write.Needs != nil {
			due, _ := d.countdown.Deadline()
			write.TookMS = (d.timeout() - time.Until(due)).Milliseconds()
		}
		if endSpan != nil {
			endSpan(write.Error)
		}
		d.finish(&write)
	}()
	write = d.call.answer(ctx, *d.q.handler.Load())
	returned = true
}

func (d *delivery) timeout() time.Duration { return time.Duration(d.call.TimeoutMS) * time.Millisecond }

func (d *delivery) timedOut() *schemas.Error {
	message := fmt.Sprintf("agent %s gave no result within the timeout of %v", d.q.agent, d.timeout())
	return &schemas.Error{Kind: schemas.KindTimeout, Message: message}
}

// reportOverdue reports the timeout of a handler that ignores its context. The handler keeps its slot.
func (d *delivery) reportOverdue() {
	d.publish(true)
	d.q.mu.Lock()
	mine, usage := d.phase == running && d.stopped == nil, d.usage
	if mine {
		d.phase = reporting
	}
	d.q.mu.Unlock()
	if mine {
		d.q.log.Warn().Str("run", d.call.Run).Msg("a handler has ignored its timeout, and keeps its slot until it returns")
		d.report(d.pack(&protocol.Write{Error: d.timedOut(), Usage: usage}))
		d.q.drop(d)
	}
}

// finish follows the handler's return.
func (d *delivery) finish(write *protocol.Write) {
	if d.rejoin != nil {
		d.rejoin()
	}
	d.publish(true)
	d.q.mu.Lock()
	reported, stopped := d.phase == reporting, d.stopped
	d.phase, write.Usage = reporting, d.usage
	d.q.timed(time.Since(d.came))
	d.q.mu.Unlock()
	d.cancel(nil)
	if reported {
		d.q.free()
		return
	}
	defer d.q.drop(d)
	// The slot is kept while large values are stored, which bounds the memory that they take.
	var body []byte
	lost := write.Op == protocol.OpRelease
	if stopped == nil && !lost {
		body, stopped = d.fit(write)
	}
	d.q.free()
	switch {
	case stopped == nil && lost:
		d.q.log.Warn().Str("run", d.call.Run).Str("reason", write.Error.Message).Msg("a program has ended with a call open, which counts as lost")
		d.lost = write.Error
		d.giveBack(true)
	case stopped == nil:
		d.report(body)
	case errors.Is(stopped, errClosed):
		d.confirm()
	case errors.Is(stopped, errAborted), errors.Is(stopped, errOvertaken):
		d.giveBack(true)
	}
}

// report sends a result until it has a verdict, however long that takes.
func (d *delivery) report(body []byte) {
	w := d.q.w
	reply, err := w.link.ask(w.reporting, d.writeTo, body)
	if reply.Verdict == protocol.VerdictInvalid {
		err = errors.New(reply.Reason)
	}
	if err != nil && w.reporting.Err() == nil {
		refusal := invalid(fmt.Errorf("the mesh refused the result: %w", err))
		reply, err = d.ask(w.reporting, &protocol.Write{Error: failure(refusal), Usage: d.spend(schemas.Usage{})})
	}
	switch reply.Verdict {
	case protocol.VerdictDone:
		d.ack()
	case protocol.VerdictTaken:
	default:
		d.q.log.Error().Err(err).Str("run", d.call.Run).Str("reason", reply.Reason).
			Msg("a result was not stored; the call will go out again")
	}
}

// confirm tells the mesh that the work on a closed call has stopped.
func (d *delivery) confirm() {
	d.report(d.pack(&protocol.Write{Error: failure(Final(errClosed)), Again: d.again, Usage: d.spend(schemas.Usage{})}))
}

// giveBack returns the summon to the queue. With release, its next delivery does not count as a loss, but d.lost does.
func (d *delivery) giveBack(release bool) {
	d.q.mu.Lock()
	d.stopped = errLost // no more beats: an alive would take the call again
	usage := d.usage
	d.q.mu.Unlock()
	if release && d.q.w.link.conn.IsConnected() {
		ctx, cancel := context.WithTimeout(context.Background(), parting)
		defer cancel()
		_, _ = d.ask(ctx, &protocol.Write{Op: protocol.OpRelease, Again: d.again, Usage: usage, Error: d.lost})
	}
	d.nak(0)
}

// spend adds to the usage, and returns the total.
func (d *delivery) spend(usage schemas.Usage) schemas.Usage {
	d.q.mu.Lock()
	defer d.q.mu.Unlock()
	d.usage = d.usage.Plus(usage)
	return d.usage
}
