package runs

import (
	"container/list"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// actor moves one run. Only its goroutine touches it, but for mail, place and stalled, which the runs' lock guards.
type actor struct {
	runs  *Runs
	parts *Parts
	mail  []Mail
	place *list.Element
	// stalled is why the step under way must wait, for those who post meanwhile.
	stalled error

	loaded bool
	run    engine.Run
	seq    uint64
	asOf   uint64 // as in [store.Base], for the step that has loaded the record
	// asked has the tickets that its steps have asked with, since it took its mail.
	asked []asking
	// recalled has the attempts that its steps have taken back from admission, since one was last carried out.
	recalled []int
}

func (a *actor) weight() int { return a.run.Bytes() + cacheOverhead }

func (a *actor) forget() { a.loaded, a.run = false, engine.Run{ID: a.run.ID} }

// errUnsure asks for a step to be taken again, on a record that is known to be the newest.
var errUnsure = errors.New("the record may be stale")

// errGone asks for mail to be taken piece by piece: it was put together for a record that has been purged since.
var errGone = errors.New("the run is gone")

// serve deals with some mail, and reports whether the term goes on.
func (a *actor) serve(mail []Mail) bool {
	term := a.parts.Term
	if m := mail[0]; m.CopyThrough != 0 {
		err := term.Persist(term, "copying a record", func() error { return a.copy(m.CopyThrough) })
		if term.Err() == nil {
			m.Done(engine.Verdict{Verdict: reducer.Refuse(err)})
		}
		return term.Err() == nil
	}
	var verdicts []engine.Verdict
	taken := time.Now()
	reload := slices.ContainsFunc(mail, repeats)
	for verdicts == nil && len(mail) > 0 {
		var err error
		verdicts, err = a.step(mail, taken, reload)
		if term.Err() != nil {
			return false
		}
		if err == nil {
			break
		} else if errors.Is(err, errGone) {
			return a.serve(mail[:1]) && a.serve(mail[1:])
		}
		a.forget()
		reload = true
		switch {
		case errors.Is(err, streams.ErrConflict), errors.Is(err, errUnsure):
		case lasting(err):
			verdicts = a.refuse(mail, err)
		default:
			if a.setback(err) {
				mail = turnAway(mail, err)
			}
			if len(mail) > 0 {
				_ = task.Pause(term) // the next round sees the end of the term
			}
		}
	}
	a.runs.stall(a, nil)
	a.mendAdmission()
	for i, m := range mail {
		if m.Done != nil {
			a.hand(m, verdicts[i])
		}
	}
	return true
}

func repeats(m Mail) bool { return m.Repeat }

func lasting(err error) bool {
	return task.Lasting(err) || errors.Is(err, engine.ErrStuck) || errors.Is(err, reducer.ErrNoMachine) || errors.As(err, new(*engine.PanicError))
}

func (a *actor) refuse(mail []Mail, cause error) []engine.Verdict {
	if !errors.As(cause, new(*schemas.APIError)) { // which is the caller's mistake
		a.complain(cause)
	}
	verdict := reducer.Refuse(cause)
	for _, m := range mail {
		if start, _ := reducer.StartIn(m.Message); start.Parent != nil {
			a.tellParent(start.Parent.Root, m.Message, verdict)
		}
	}
	return slices.Repeat([]engine.Verdict{{Verdict: verdict}}, len(mail))
}

// tellParent fails the call of a child that can never be started or cancelled. A child whose record cannot be
// read may be a newer release's, so its parent goes on waiting.
func (a *actor) tellParent(root string, m reducer.Message, refusal reducer.Verdict) {
	p := a.parts
	if errors.Is(refusal.Reason, stored.ErrUnreadable) {
		return
	}
	var child *stored.Record
	err := p.Term.Persist(p.Term, "reading a run", func() error {
		revision, err := p.Store.InBucket(p.Term, a.run.ID)
		child = revision.Record
		return err
	})
	if err != nil {
		return
	}
	if _, cancels := m.(reducer.Cancel); cancels && child != nil && !child.Status.Ended() {
		child = nil // it will never report its end
	}
	if receipt, ok := reducer.Receipt(reducer.Post{Run: a.run.ID, Message: m}, child, refusal); ok {
		p.Admission.Forward(root, 0, []reducer.Post{receipt}, 0)
	}
}

func (a *actor) complain(err error) {
	line := a.parts.Term.Setbacks.Error().Err(err).Str("run", a.run.ID)
	if panicked, ok := errors.AsType[*engine.PanicError](err); ok {
		line = line.Bytes("stack", panicked.Stack)
	}
	line.Msg("cannot move a run")
}

// hand gives out a verdict. A fault in one taker must not keep the others from theirs.
func (a *actor) hand(m Mail, verdict engine.Verdict) {
	var err error
	defer func() {
		if err != nil {
			a.complain(err)
		}
	}()
	defer engine.Contain(&err)
	m.Done(verdict)
}

func (a *actor) step(mail []Mail, taken time.Time, reload bool) (_ []engine.Verdict, err error) {
	defer engine.Contain(&err)
	p := a.parts
	var fresh bool
	a.asOf = 0
	if reload || !a.loaded {
		if fresh, err = a.load(mail, reload); err != nil {
			return nil, err
		}
	}
	a.loaded = true
	if a.run.Record == nil && a.run.Take(len(mail), func(i int) engine.Input { return mail[i].Input }) < len(mail) {
		return nil, errGone
	}
	if a.run.Record == nil && a.outlived(mail[0].Message) {
		return slices.Repeat([]engine.Verdict{{Verdict: reducer.Verdict{Outcome: reducer.NoRun, Reason: reducer.ErrNoRun}}}, len(mail)), nil
	}
	root := a.run.ID
	if a.run.Record != nil {
		root = a.run.Record.Root()
	}
	var uploads []string
	for _, m := range mail {
		uploads = append(uploads, reducer.Uploads(m.Message)...)
	}
	if uploads != nil {
		if err := p.Store.Uploads.Acquire(p.Term, root, 1); err != nil {
			return nil, err
		}
		defer p.Store.Uploads.Release(root, 1)
	}
	inputs, machine, err := a.inputs(mail)
	if err != nil {
		return nil, err
	}
	doomed, err := a.doomed(inputs)
	if err != nil {
		return nil, err
	}
	risk := risk{parts: p, run: a.run.ID, base: a.seq}
	defer risk.end()
	meter := admission.Meter{Costly: p.Costly, Context: p.Term, Machine: machine, Large: risk.begin, Slow: func() {
		for _, m := range mail {
			if m.Slow != nil {
				m.Slow()
			}
		}
	}}
	defer meter.Stop()
	now, watched := time.Now(), p.Table.Watched()
	moment := engine.Moment{Now: p.Clock.Now(), Host: now, Waited: now.Sub(taken), Doomed: doomed, Ask: a.ask, Recall: a.recall, Spend: meter.Spend}
	ready, err := p.Engine.Step(&a.run, moment, inputs)
	if err != nil {
		return nil, err
	}
	if ready.Packed != nil {
		base := store.Base{Seq: a.seq, AsOf: a.asOf}
		if ready.TakesKey {
			base.Rests = watched + 1
		}
		err = a.commit(ready, base, &meter, mail)
	} else if !fresh && slices.ContainsFunc(ready.Verdicts, func(v engine.Verdict) bool { return v.Outcome != reducer.Taken }) {
		err = errUnsure // no compare-and-set has vouched for the record, and a refusal must not rest on a stale one
	}
	if err != nil {
		return nil, err
	}
	meter.Stop()
	if ready.Record != nil && time.Since(now) > p.Engine.Env.Lease/4 {
		p.Engine.Hear(ready.Record, time.Now(), inputs)
	}
	a.carryOut(ready)
	if ready.Packed != nil {
		uploads = slices.DeleteFunc(uploads, func(id string) bool { return slices.Contains(ready.Record.Took, id) })
	}
	if len(uploads) > 0 && ready.Record != nil {
		_ = p.Store.Decline(p.Term, root, uploads) // else only the sweep finds them
	}
	return ready.Verdicts, nil
}

// inputs gives a new root run the newest definitions, and a life.
func (a *actor) inputs(mail []Mail) (inputs []engine.Input, machine string, err error) {
	inputs = make([]engine.Input, len(mail))
	for i := range mail {
		inputs[i] = mail[i].Input
	}
	if a.run.Record != nil {
		return inputs, a.run.Record.Machine, nil
	}
	switch m := inputs[0].Message.(type) {
	case reducer.Start:
		if m.Parent == nil {
			m.Life = NewLife()
			m.Catalog, err = a.parts.Catalog.Pin(a.parts.Term, m.Machine)
			inputs[0].Message = m
		}
		machine = m.Machine
	case reducer.Fork:
		machine = m.From.Machine
	}
	return inputs, machine, err
}

// NewLife has 60 random bits: it need only differ from that of other runs with the same id.
func NewLife() string { return strings.ToLower(rand.Text()[:12]) }

// commit returns once the revision is on disk and the watch has delivered it.
func (a *actor) commit(ready *engine.Ready, base store.Base, meter *admission.Meter, mail []Mail) (err error) {
	p, size := a.parts, 0
	for _, data := range ready.Values {
		size += len(data)
	}
	if size <= admission.QuickWork { // the turn is kept over a sync only for values that are large
		meter.Stop()
	}
	small, err := p.Store.PutValues(p.Term, stored.TreeOf(ready.Record), ready.Values)
	if err != nil {
		return err
	}
	clear(ready.Values)
	meter.Stop()
	ready.Head.Writer = p.Term.ID
	if a.seq, err = p.Log.Commit(a.run.ID, base, ready.Head, ready.Packed, small, func(err error) { a.commitFailed(mail, err) }); err != nil {
		return err
	}
	if !ready.Record.Purging {
		p.Committed(&ready.Change)
		p.Stored(ready.Record)
	}
	return p.Table.Await(p.Term, a.seq)
}

func (a *actor) carryOut(ready *engine.Ready) {
	p := a.parts
	if !p.Term.Seated() { // whoever leads next works them out again
		p.Term.End(election.ErrDeposed)
		return
	}
	p.Queues.CarryOut(a.run.ID, ready, a.recalled)
	a.recalled = nil
	p.Outbox.Publish(a.seq, ready.Events)
	if len(ready.Posts) > 0 {
		var root string
		if ready.Record != nil {
			root = ready.Record.Root()
		}
		p.Admission.Forward(root, a.seq, ready.Posts, ready.Repeated)
	}
	p.Queues.Resend(a.run.ID, ready)
	a.run.Advance(ready)
}
