package runs

import (
	"cmp"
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
)

// step is one try at some mail. No goroutine waits while its commit is under way, for hundreds of waiting stacks are
// slow to come back to, and to scan.
type step struct {
	mail   []Mail
	taken  time.Time
	reload bool

	// root is that of the tree whose uploads it holds, if it has any.
	root    string
	uploads []string
	risk    risk

	inputs []engine.Input
	began  time.Time
	ready  *engine.Ready
	// verdicts is set once the effects are out.
	verdicts []engine.Verdict
}

var (
	// errCommitting says that the step, and its actor, now belong to the commit.
	errCommitting = errors.New("the commit is under way")
	// errUnsure asks for a step to be taken again, on a record that is known to be the newest.
	errUnsure = errors.New("the record may be stale")
	// errGone asks for mail to be taken piece by piece: it was put together for a record that has been purged since.
	errGone = errors.New("the run is gone")
)

// begin takes a step as far as its commit or, if it changes nothing, to its end.
func (a *actor) begin(s *step) (err error) {
	defer engine.Contain(&err)
	p, mail := a.parts, s.mail
	var fresh bool
	a.asOf = 0
	if s.reload || !a.loaded {
		if fresh, err = a.load(mail, s.reload); err != nil {
			return err
		}
	}
	a.loaded = true
	if a.run.Record == nil && a.run.Take(len(mail), func(i int) engine.Input { return mail[i].Input }) < len(mail) {
		return errGone
	}
	if a.run.Record == nil && a.outlived(mail[0].Message) {
		s.verdicts = slices.Repeat([]engine.Verdict{{Verdict: reducer.Verdict{Outcome: reducer.NoRun, Reason: reducer.ErrNoRun}}}, len(mail))
		return nil
	}
	if err := a.holdUploads(s); err != nil {
		return err
	}
	var machine string
	if s.inputs, machine, err = a.inputs(mail); err != nil {
		return err
	}
	doomed, err := a.doomed(s.inputs)
	if err != nil {
		return err
	}
	s.risk = risk{parts: p, run: a.run.ID, base: a.seq}
	meter := admission.Meter{Costly: p.Costly, Context: p.Term, Machine: machine, Large: s.risk.begin, Slow: s.slow}
	defer meter.Stop()
	s.began = time.Now()
	watched := p.Table.Watched()
	moment := engine.Moment{Now: p.Clock.Now(), Host: s.began, Waited: s.began.Sub(s.taken), Doomed: doomed, Ask: a.ask, Recall: a.recall, Spend: meter.Spend}
	if s.ready, err = p.Engine.Step(&a.run, moment, s.inputs); err != nil {
		return err
	}
	if s.ready.Packed != nil {
		base := store.Base{Seq: a.seq, AsOf: a.asOf}
		if s.ready.TakesKey {
			base.Rests = watched + 1
		}
		return a.commit(s, base, &meter)
	}
	if !fresh && slices.ContainsFunc(s.ready.Verdicts, func(v engine.Verdict) bool { return v.Outcome != reducer.Taken }) {
		return errUnsure // no compare-and-set has vouched for the record, and a refusal must not rest on a stale one
	}
	meter.Stop()
	a.end(s)
	return nil
}

func (s *step) slow() {
	for _, m := range s.mail {
		if m.Slow != nil {
			m.Slow()
		}
	}
}

func (a *actor) holdUploads(s *step) error {
	root := a.run.ID
	if a.run.Record != nil {
		root = a.run.Record.Root()
	}
	for _, m := range s.mail {
		s.uploads = append(s.uploads, reducer.Uploads(m.Message)...)
	}
	if s.uploads == nil {
		return nil
	}
	err := a.parts.Store.Uploads.Acquire(a.parts.Term, root, 1)
	if err == nil {
		s.root = root
	}
	return err
}

// release lets go of what a step holds, whatever has come of it.
func (a *actor) release(s *step) {
	s.risk.end()
	if s.root != "" {
		a.parts.Store.Uploads.Release(s.root, 1)
	}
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

// commit returns errCommitting, unless it fails.
func (a *actor) commit(s *step, base store.Base, meter *admission.Meter) error {
	p, ready, size := a.parts, s.ready, 0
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
	next := store.Next{Run: a.run.ID, Base: base, Head: ready.Head, Record: ready.Packed, Values: small, Setback: func(err error) { a.commitFailed(s.mail, err) }}
	err = p.Log.Commit(next, func(seq uint64, err error) {
		if a.seq = seq; err == nil {
			err = a.committed(s)
		}
		if a.conclude(s, err) {
			a.runs.work(a)
		}
	})
	return cmp.Or(err, errCommitting)
}

// committed takes a step to its end, once its revision is on disk and the watch has delivered it.
func (a *actor) committed(s *step) (err error) {
	defer engine.Contain(&err)
	p, record := a.parts, s.ready.Record
	if !record.Purging {
		p.Committed(&s.ready.Change)
		p.Stored(record)
	}
	if err := p.Table.Await(p.Term, a.seq); err != nil {
		return err
	}
	s.uploads = slices.DeleteFunc(s.uploads, func(id string) bool { return slices.Contains(record.Took, id) })
	a.end(s)
	return nil
}

func (a *actor) end(s *step) {
	p, ready := a.parts, s.ready
	if ready.Record != nil && time.Since(s.began) > p.Engine.Env.Lease/4 {
		p.Engine.Hear(ready.Record, time.Now(), s.inputs)
	}
	a.carryOut(ready)
	if len(s.uploads) > 0 && ready.Record != nil {
		_ = p.Store.Decline(p.Term, s.root, s.uploads) // else only the sweep finds them
	}
	s.verdicts = ready.Verdicts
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
