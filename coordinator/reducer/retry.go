package reducer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

const byOperator = "operator"

// halt cuts a visit's work short, and keeps what a retry needs to take it up again.
func (r *Revision) halt() {
	if visit := &r.Visit; visit.Halt == nil {
		visit.Halt = &schemas.Halt{Step: visit.Step, Leaving: visit.Leaving, Acted: visit.Acted}
	}
	for i := range r.Calls {
		r.keepHalted(&r.Calls[i])
	}
	r.cancelCalls(nil)
	r.dropInto()
}

// keepHalted notes a child whose call ends without a result, so that a retry need not redo its stages.
func (r *Revision) keepHalted(c *schemas.Call) {
	exists := c.N != 0 && c.N <= r.sent || c.Run != ""
	if s := r.state(); c.Child && exists && c.Role != schemas.RoleUndo && s != nil && (!s.Join.Settled || r.Visit.Halt != nil) {
		r.values.push(&r.Visit.Halted, inlineBytes, schemas.Pack(&schemas.Call{
			Callee: c.Callee, Index: c.Index, Run: r.childID(c), Key: r.startKey(c), Reported: c.Reported,
		}))
	}
}

// settleHalted notes a stopped child's last total, so that a retry counts only what it spends beyond that.
func (r *Revision) settleHalted(c *schemas.Call) {
	if c.Child && c.Reported != nil && r.Visit.Halted.Count > 0 {
		r.values.push(&r.Visit.Halted, inlineBytes, schemas.Pack(&schemas.Call{Run: r.childID(c), Reported: c.Reported}))
	}
}

// settled gives the entries of keepHalted the totals of settleHalted, which have no key.
func settled(halted []schemas.Call) []schemas.Call {
	totals := map[string]*schemas.Usage{}
	for _, c := range halted {
		totals[c.Run] = c.Reported
	}
	halted = slices.DeleteFunc(halted, func(c schemas.Call) bool { return c.Key == "" })
	for i := range halted {
		halted[i].Reported = totals[halted[i].Run]
	}
	return halted
}

// startKey differs between two calls if they would start different children.
func (r *run) startKey(c *schemas.Call) string {
	start := r.startOf(c)
	parts := []any{start.Machine, start.Parent.Key, start.Input}
	for _, name := range sortedKeys(start.Fields) {
		parts = append(parts, name, start.Fields[name].Value)
	}
	return digest(schemas.Pack(parts))
}

// Retry takes a failed run on from where it failed. Fields may be any of the run's.
type Retry struct {
	Fields map[string]Offer
	// Failed, if not 0, is when the run failed, so that a request that is sent twice retries once.
	Failed schemas.Time
}

func (m Retry) apply(r *Revision) error {
	switch {
	case !r.exists():
		return ErrNoRun
	case m.Failed != 0 && m.Failed < r.Updated:
		return nil
	case r.Parent != nil:
		return fmt.Errorf("run %s is a child: retry its root, %s, which takes it on too", r.ID, r.Parent.Root)
	case r.Status != schemas.StatusFailed:
		return fmt.Errorf("run %s is %s, and only a failed run can be retried (fork makes a new run from any)", r.ID, r.Status)
	}
	if err := r.resumable(); err != nil {
		return fmt.Errorf("%w: use fork to make a new run from an earlier state", err)
	}
	changes, err := r.overrides(m.Fields)
	if err != nil {
		return err
	}
	return r.takeUp("retried after: "+r.ownError().Message, changes)
}

func (r *run) resumable() error {
	s, policy := r.state(), r.env.Machine.Policy
	switch {
	case r.Purging:
		return fmt.Errorf("run %s is being purged", r.ID)
	case r.Undone > 0:
		return fmt.Errorf("run %s has undone its steps", r.ID)
	case s == nil || r.Visit.Halt == nil:
		return fmt.Errorf("run %s ended in no state of %s", r.ID, r.Machine)
	case s.Fail != nil && r.Visit.Halt.Step == schemas.StepBegin:
		return fmt.Errorf("run %s ended in %s, which always fails", r.ID, r.State)
	case r.beyond(policy):
		return fmt.Errorf("run %s has spent its budget", r.ID)
	}
	return nil
}

// overrides checks an operator's values, which may be for any field.
func (r *run) overrides(offers map[string]Offer) (changes []change, err error) {
	for _, name := range sortedKeys(offers) {
		f := r.env.Machine.Field(name)
		if f == nil {
			return nil, unknownField(r.env.Machine, name)
		}
		c, err := r.replace(f, offers[name])
		if err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	return changes, nil
}

var errNotResumed = errors.New("the child cannot be taken on again")

// rejoin makes a child that has ended the answer to a later attempt of its parent's.
func (r *Revision) rejoin(parent *schemas.Parent) error {
	switch {
	case attemptOf(parent.Token) < attemptOf(r.Parent.Token), !r.Status.Ended():
		return errNotResumed
	case r.Status == schemas.StatusCompleted:
		r.Parent, r.changed = parent, true
		return nil
	case r.resumable() != nil || r.takeUp("retried with its parent", nil) != nil:
		return errNotResumed
	}
	r.Parent = parent
	return nil
}

// takeUp brings a halted visit back to life, with its clocks and its limits begun anew.
func (r *Revision) takeUp(reason string, changes []change) error {
	visit := &r.Visit
	if visit.Halt.Step == schemas.StepWork {
		if err := r.rewindWork(r.state()); err != nil {
			return err
		}
	}
	visit.Step, visit.Leaving, visit.Acted = visit.Halt.Step, visit.Halt.Leaving, visit.Halt.Acted
	visit.Entered, visit.Aged, visit.Announced, visit.Halt, visit.Decided, visit.Exchanges = r.now, 0, false, nil, nil, nil
	r.Status, r.Ending, visit.Retried = schemas.StatusRunning, "", true
	r.setDeadline(r.now)
	r.resetVisits()
	r.note(schemas.Event{Type: schemas.EventRepaired, Reason: schemas.Cut(reason, schemas.MaxErrorBytes), Fields: r.keep(byOperator, changes...)})
	visit.Answered = slices.DeleteFunc(visit.Answered, func(name string) bool { return !r.present(name) })
	if visit.Step == schemas.StepRoute && visit.Leaving == 0 && len(r.absent(r.state(), "")) > 0 {
		visit.Step = schemas.StepWork
	}
	return nil
}

// rewindWork makes every call of the visit that has no result one that is yet to begin.
func (r *Revision) rewindWork(s *machine.State) error {
	visit := &r.Visit
	halted, errHalted := schemas.ReadLog[schemas.Call](visit.Halted, r.values.part)
	waiting, errRedo := schemas.ReadLog[schemas.Call](visit.Redo, r.values.part)
	results, _, errResults := r.results()
	all, errItems := schemas.ReadLog[any](visit.AllItems, r.values.part)
	if err := errors.Join(errHalted, errRedo, errResults, errItems); err != nil {
		return err
	}
	if halted, visit.Halted = settled(halted), (schemas.Log{}); !isFanOut(s) {
		visit.Begun = visit.Succeeded
		r.offerHalted(halted...)
		return nil
	}
	children, finished := map[int]schemas.Call{}, map[int]bool{}
	for _, c := range slices.Concat(waiting, halted) {
		children[c.Index] = c
	}
	for _, result := range results {
		finished[indexOf(result)] = true
	}
	var redo []schemas.Call
	var items []any
	for i := range visit.Total {
		if !finished[i] {
			c := children[i]
			if c.Index = i; s.Kind == machine.ForEach {
				items = append(items, all[len(all)-1-i])
			}
			redo = append(redo, c)
		}
	}
	visit.Redo, visit.Items = stack(&r.values, redo), stack(&r.values, items)
	visit.Begun, visit.Failed = len(results), len(results)-visit.Succeeded
	return nil
}

// takeRedo gives the index of a fan-out's next call, if a retry has made that another than the next in line.
func (r *Revision) takeRedo(index *int) error {
	if r.Visit.Redo.Count == 0 {
		return nil
	}
	var c schemas.Call
	err := r.values.pop(&r.Visit.Redo, &c)
	*index = c.Index
	r.offerHalted(c)
	return err
}

func (r *Revision) offerHalted(children ...schemas.Call) {
	if r.halted == nil {
		r.halted = map[string]schemas.Call{}
	}
	for _, c := range children {
		if c.Run != "" {
			r.halted[c.Key] = c
		}
	}
}
