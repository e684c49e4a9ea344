package reducer

import (
	"cmp"
	"errors"
	"maps"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Report tells a parent where its child stands. It may be repeated, and may overtake an earlier one.
type Report struct {
	Token   string
	Seq     int
	Status  schemas.Status
	Usage   schemas.Usage
	Output  *schemas.Value
	Data    *schemas.Value // of its last call
	Context map[string]schemas.Value
	Error   *schemas.Error
	// PrivateOutput is as in its record.
	PrivateOutput bool
	// Anew says that the child cannot be taken on again, so a new one must do its work.
	Anew bool
	// Phase and Stand are those of its [stored.Key].
	Phase int
	Stand stored.Stand
	// Held is as in its record. Uncompensated means that it has ended for good with steps that are not undone.
	Held, Uncompensated bool
}

// ReportOf returns a child's report. It shares nothing that the record's next revision changes.
func ReportOf(child *stored.Record) Report {
	m := Report{Token: child.Parent.Token, Seq: child.Seq, Status: child.Status, Usage: child.Usage}
	m.Phase, m.Stand = phaseOf(child)
	m.Held, m.Uncompensated = child.Held, (&Run{Record: child}).hasStepsToUndo()
	if child.Status == schemas.StatusCompleted {
		m.Output, m.Data, m.Context = child.Output, child.Data, maps.Clone(child.Context)
		m.PrivateOutput = child.PrivateOutput
	} else if child.Status.Ended() {
		m.Error = errorOf(schemas.KindFailed, "child run %s of %s was cancelled", child.ID, child.Machine)
		if child.Status == schemas.StatusFailed && child.Error != nil {
			m.Error = &schemas.Error{Kind: child.Error.Kind, Message: child.Error.Message, Code: child.Error.Code, Final: child.Error.Final, Private: child.Error.Private}
		}
		if len(child.Uncompensated) > 0 {
			m.Error.Message += " (not undone in run " + child.ID + ": " + strings.Join(child.Uncompensated, ", ") + ")"
		}
	}
	return m
}

// Receipt returns what a parent is to hear once its post has been applied, if anything. A child that is
// started or cancelled again reports again, and one that cannot start fails its call. Child is nil if
// there is no such run.
func Receipt(p Post, child *stored.Record, verdict Verdict) (receipt Post, ok bool) {
	start, _ := StartIn(p.Message)
	if start.Parent == nil {
		return Post{}, false
	}
	report := Report{Token: start.Parent.Token, Status: schemas.StatusFailed}
	switch own := child != nil && child.Parent != nil && child.Parent.Run == start.Parent.Run; {
	case errors.Is(verdict.Reason, errNotResumed):
		report.Anew = true
	case own && (child.Status != schemas.StatusRunning || child.Key != nil):
		report = ReportOf(child)
		if _, cancelled := p.Message.(Cancel); cancelled && child.Status.Ended() {
			report.Token = start.Parent.Token // it may not have been taken on yet
		}
	case own || verdict.Outcome == Taken:
		return Post{}, false
	default:
		report.Error = asError(schemas.KindFailed, verdict.Reason)
	}
	return Post{start.Parent.Run, report}, true
}

func (m Report) apply(r *Fold) Verdict {
	r.hearStand(m)
	if r.noteSteps(m) {
		return Verdict{Closed, ErrClosed}
	}
	i := r.find(r.Calls, m.Token)
	if i < 0 {
		if j := r.find(r.Stopping, m.Token); j >= 0 {
			r.heardFromStopping(j, m.Usage, m.Status.Ended())
		}
		return Verdict{Closed, ErrClosed}
	}
	c := &r.Calls[i]
	if m.Anew {
		c.Run, c.Reported, c.Attempt = "", nil, c.Attempt-1
		r.send(c)
		return Verdict{}
	}
	r.spend(c, m.Usage)
	if m.Status.Ended() && c.Role == stored.RoleTurn {
		r.exchanged(c.Callee, 1)
	}
	switch parked := m.Status == schemas.StatusWaiting; {
	case m.Error != nil:
		r.attemptFailed(i, m.Error)
	case m.Status.Ended() && c.For != nil:
		r.needReturned(i, m)
	case m.Status.Ended():
		r.succeeded(i, outcome{
			output:  orBlank(m.Output),
			data:    func() (any, error) { return r.childData(c.Callee, m) },
			context: m.Context,
			private: m.PrivateOutput,
		})
	case r.needsOverspent(c):
		r.stop(c)
		spent := errorOf(schemas.KindBudget, "%s was stopped, since its caller's budget is spent", c.Callee)
		spent.Final = true
		r.attemptFailed(i, spent)
		r.overBudget()
		return Verdict{Closed, ErrClosed}
	case m.Seq > c.ChildSeq, m.Seq == c.ChildSeq && c.Parked && !parked:
		// A run always parks with an event, but wakes without one when its own child does.
		c.Parked, c.ChildSeq, r.changed = parked, m.Seq, true
		r.standStill(parked && (c.Left != 0 || c.Due != 0 && r.waitsAsAgent(c.Callee)), &c.Due, &c.Left)
	}
	if r.overBudget() {
		return Verdict{Closed, ErrClosed}
	}
	return Verdict{}
}

// childData is the data of a call that a child has completed.
func (r *Run) childData(callee string, m Report) (any, error) {
	child := r.machineOf(callee)
	if child == nil || child.Data == compiled.DataOfContext {
		return r.contextAsData(m.Context)
	}
	if child.Data == compiled.DataOfOutput && m.Output != nil {
		text, err := r.values.text(*m.Output)
		if err == nil {
			err = r.values.affordJSON(text)
		}
		if err != nil {
			return nil, err
		}
		if answer, err := codec.ParseJSON([]byte(text)); err == nil { // a test's script may give only data
			return answer, nil
		}
	}
	return r.values.load(*cmp.Or(m.Data, &schemas.Value{}))
}

func (r *Run) contextAsData(context map[string]schemas.Value) (data any, err error) {
	if len(context) == 0 {
		return nil, nil
	}
	fields, size := make(map[string]any, len(context)), int64(0)
	for _, name := range sortedKeys(context) {
		if _, isBlob := refs.Blob(context[name]); !isBlob {
			size += refs.Size(context[name])
		}
		if size > schemas.MaxValueBytes {
			return nil, schemas.ErrValueTooLarge
		}
		if fields[name], err = r.values.load(context[name]); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// startOf is the message that starts the child that a call goes to.
func (r *Run) startOf(c *stored.Call) Start {
	start := Start{
		Machine: c.Callee, Life: r.Life, Catalog: r.Catalog, Input: r.inputOf(c), Thread: r.threadOf(c),
		Parent: r.parentOf(c), Resume: c.Run != "", Fields: make(map[string]Offer, len(c.With)),
	}
	start.Parent.Item, start.Around = r.inItem(c), r.around(c.Callee)
	if child := r.machineOf(c.Callee); child != nil && child.Preset {
		start.Parent.Attach = r.attached(c)
	}
	for name, v := range c.With {
		start.Fields[name] = Offer{Value: v}
	}
	return start
}

func (r *Run) parentOf(c *stored.Call) *stored.Parent {
	parent := &stored.Parent{
		Run: r.ID, Root: r.Root(), Token: r.Token(c), Key: r.key(c), Depth: 1, Budgeted: r.budgeted() || hasBudget(c),
		Undo: c.Role == stored.RoleUndo || c.For != nil && c.For.Undo, Revived: r.Revived, Turn: stored.TurnOf(r.Record),
	}
	parent.Hold, parent.Submitter = !parent.Undo && r.holds(), r.RootSubmitter()
	if r.Parent != nil {
		parent.Depth += r.Parent.Depth
	}
	return parent
}
