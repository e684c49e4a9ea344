package coordinator

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// workerRequest is one request on a write subject.
type workerRequest struct {
	*leader
	msg        *nats.Msg
	agent, run string
	write      schemas.Write
}

var packedDone = schemas.Pack(&schemas.Reply{Verdict: schemas.VerdictDone})

// takeWrite posts a worker's request to its run. The reply follows the commit.
func (l *leader) takeWrite(msg *nats.Msg) {
	if !l.seated() {
		return
	}
	tokens := subjects.Split(msg.Subject)
	w := &workerRequest{leader: l, msg: msg, agent: subjects.Name(tokens[1]), run: tokens[2]}
	if !l.admit(len(msg.Data)) {
		l.respond(msg, schemas.Pack(later(250*time.Millisecond)))
		return
	}
	if err := w.read(); err != nil {
		w.reject(err)
		return
	}
	item := letter{message: reducer.Write{Agent: w.agent, Write: &w.write}, done: w.applied}
	switch w.write.Op {
	case schemas.OpClaim:
		item.gate = w.mayClaim
	case schemas.OpRelease:
		item.gate = w.mayRelease
	}
	l.post(w.run, item)
}

func (w *workerRequest) read() error {
	if err := schemas.CheckName("run id", w.run); err != nil {
		w.run = ""
		return err
	}
	if err := schemas.Unpack(w.msg.Data, &w.write); err != nil {
		return fmt.Errorf("the write cannot be read: %w", err)
	}
	if w.write.V < 1 || w.write.V > schemas.Version {
		return fmt.Errorf(`the write has "v": %d, and this coordinator reads 1 to %d`, w.write.V, schemas.Version)
	}
	if len(w.write.Holder) > schemas.MaxNameLength {
		return fmt.Errorf("a holder has at most %d bytes", schemas.MaxNameLength)
	}
	switch w.write.Op {
	case schemas.OpResult, schemas.OpClaim, schemas.OpAlive, schemas.OpRelease, schemas.OpGet:
		return nil
	case schemas.OpPut:
		return kvcontext.CheckUpload(w.write.ID, w.write.Part, w.write.Bytes)
	case schemas.OpRecall, schemas.OpRemember:
		return checkMemory(&w.write)
	}
	return fmt.Errorf("there is no op %q", schemas.Cut(string(w.write.Op), 40))
}

func (w *workerRequest) applied(a *actor, refusal error) {
	if deferred, ok := errors.AsType[deferral](refusal); ok {
		w.reply(deferred.Reply)
		return
	}
	switch op := w.write.Op; {
	case errors.Is(refusal, reducer.ErrForeign):
		w.reject(refusal)
	case errors.Is(refusal, reducer.ErrTaken):
		w.reply(taken(w.config.Lease))
	case errors.Is(refusal, reducer.ErrClosed), errors.Is(refusal, reducer.ErrNoRun), refusal == nil && op == schemas.OpResult:
		w.release(len(w.msg.Data))
		w.respond(w.msg, packedDone)
	case refusal != nil: // the run cannot be moved for now; the worker keeps what it has
		w.reply(later(w.config.Lease / 2))
	case op == schemas.OpPut, op == schemas.OpGet:
		root := a.record.Root()
		w.tasks.Go(func() { w.transfer(root) })
	case op == schemas.OpRecall, op == schemas.OpRemember:
		w.useMemory(a)
	case op == schemas.OpRelease:
		w.leases.drop(w.run, &w.write)
		w.reply(&schemas.Reply{Verdict: schemas.VerdictGo})
	case !w.leases.renew(w.run, &w.write, a.record, w.config.Lease):
		w.reply(taken(w.config.Lease))
	default:
		a.askAncestors(func(wanted bool) {
			if wanted {
				w.reply(&schemas.Reply{Verdict: schemas.VerdictGo})
			} else { // the cancellation is on its way down; a stop before it would pass for a clean failure
				w.reply(later(50 * time.Millisecond))
			}
		})
	}
}

// askAncestors passes a run's usage up as far as anyone has a budget, and says whether all still want it.
func (a *actor) askAncestors(answer func(wanted bool)) {
	parent := a.record.Parent
	if parent == nil || !parent.Budgeted || a.record.Ending != "" {
		answer(true)
		return
	}
	a.post(parent.Run, letter{message: reducer.ReportOf(a.record), done: func(above *actor, refusal error) {
		if refusal != nil {
			answer(!errors.Is(refusal, reducer.ErrClosed))
		} else {
			above.askAncestors(answer)
		}
	}})
}

// transfer stores or reads a part, under the root of the run whose token the worker has shown.
func (w *workerRequest) transfer(root string) {
	reply, err := &schemas.Reply{Verdict: schemas.VerdictGo}, error(nil)
	if w.write.Op == schemas.OpPut {
		err = w.store.Upload(w.ctx, root, w.write.ID, w.write.Part, w.write.Bytes)
	} else if reply.Bytes, err = w.store.Loader(w.ctx, root)(w.write.ID, w.write.Part); errors.Is(err, schemas.ErrNoValue) {
		reply, err = &schemas.Reply{Verdict: schemas.VerdictInvalid, Reason: err.Error()}, nil
	}
	if errors.Is(err, kvcontext.ErrPartDiffers) {
		reply = &schemas.Reply{Verdict: schemas.VerdictInvalid, Reason: err.Error()}
	} else if err != nil {
		reply = later(250 * time.Millisecond)
	}
	w.reply(reply)
}

func (w *workerRequest) reject(cause error) {
	w.tasks.Go(func() {
		_ = w.refuse(schemas.Refusal{Time: w.clock.now(), Subject: w.msg.Subject, Run: w.run, Body: w.msg.Data}, cause, "", false)
		w.reply(&schemas.Reply{Verdict: schemas.VerdictInvalid, Reason: schemas.Cut(cause.Error(), schemas.MaxErrorBytes)})
	})
}

func (w *workerRequest) reply(reply *schemas.Reply) {
	w.release(len(w.msg.Data))
	w.respond(w.msg, schemas.Pack(reply))
}

// respond replies if a reply is wanted. Whoever gets none asks again.
func (c *Coordinator) respond(msg *nats.Msg, data []byte) {
	if c.mayReplyTo(msg.Reply) {
		_ = c.nc.Publish(msg.Reply, data)
	}
}

func later(d time.Duration) *schemas.Reply {
	return &schemas.Reply{Verdict: schemas.VerdictLater, RetryMS: int(d.Milliseconds()) + 1}
}

func taken(d time.Duration) *schemas.Reply {
	return &schemas.Reply{Verdict: schemas.VerdictTaken, RetryMS: int(d.Milliseconds())}
}
