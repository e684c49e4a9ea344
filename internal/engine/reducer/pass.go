package reducer

import (
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
)

// An answer to a run that does not ask for its fields goes to the descendant that does. That takes three
// revisions: [Pass] names the descendant, the descendant takes the answer, and [Passed] closes the matter.
// A repeat at any point finds the same descendant, or that all is done.

// Pass notes that an answer is on its way to the descendant To.
type Pass struct {
	Answer Answer
	To     string
}

// Passed says what came of a [Pass].
type Passed struct {
	Answer Answer
	Taken  bool
}

// Onward returns an answer as a descendant is to get it. Its place counts only in the run that it names.
func (m Answer) Onward() Answer {
	if m.Request == "" {
		m.Request = fmt.Sprintf("inbox-%d-%d", m.Place.Stream, m.Place.Seq)
	}
	m.Place = stored.Place{}
	return m
}

func (m Answer) passing(p stored.Passing) bool {
	return p.Request == requestDigest(m.Onward().Request)
}

// Addressee says whom an answer is for: the descendant that it is on its way to, or else the run itself,
// or with search, perhaps one of its descendants.
func (r *Fold) Addressee(m Answer) (descendant string, search bool) {
	if i := slices.IndexFunc(r.Passing, m.passing); i >= 0 {
		return r.Passing[i].Run, false
	}
	hasChild := func(c stored.Call) bool { return c.Child && c.N != 0 }
	// A child that is stopping asks for nothing but what its compensations do.
	mayAsk := slices.ContainsFunc(r.Calls, hasChild) || slices.ContainsFunc(r.Stopping, hasChild) && slices.ContainsFunc(sortedKeys(m.Fields), spec.IsQuestion)
	if !mayAsk || m.Basis != "" || r.hasSeen(m) {
		return "", false
	}
	return "", !r.Expects(m)
}

// Expects reports whether the run waits for any of an answer's fields.
func (r *Run) Expects(m Answer) bool {
	if !m.isFor(r) {
		return false
	}
	for _, need := range r.questions() {
		if _, given := m.Fields[need.Field]; given { // if its sender may not answer it, this run is the one to say so
			return true
		}
	}
	return slices.ContainsFunc(r.openFields(), func(q compiled.Requirement) bool {
		_, given := m.Fields[q.Field.Name]
		return given && m.mayGive(q)
	})
}

// Knows reports whether the run's machine has every field of an answer, and with events, as an event's.
func (r *Run) Knows(m Answer, events bool) bool {
	for name := range m.Fields {
		if f := r.machine.Field(name); f == nil || events && !f.Event {
			return false
		}
	}
	return m.isFor(r)
}

// Takes has each field by which [Run.Expects], or [Run.Knows] with events, could be true of an answer.
func (r *Run) Takes() stored.Names {
	names := stored.NoNames
	for _, q := range r.openFields() {
		names = names.With(q.Field.Name)
	}
	for _, need := range r.questions() {
		names = names.With(need.Field)
	}
	for _, f := range r.machine.Fields {
		if f.Event {
			names = names.With(f.Name)
		}
	}
	return names
}

func (m Pass) apply(r *Fold) Verdict {
	if !slices.ContainsFunc(r.Passing, m.Answer.passing) {
		r.Passing, r.changed = append(r.Passing, stored.Passing{Request: requestDigest(m.Answer.Onward().Request), Run: m.To}), true
		r.read(m.Answer.Place)
	}
	return Verdict{PassedOn, fmt.Errorf("the answer is for run %s", m.To)}
}

func (m Passed) apply(r *Fold) Verdict {
	if i := slices.IndexFunc(r.Passing, m.Answer.passing); i >= 0 {
		if m.Taken {
			r.keepRequest(r.Passing[i].Request)
			r.took(m.Answer.Place)
		}
		r.Passing, r.changed = slices.Delete(r.Passing, i, i+1), true
	}
	return Verdict{}
}

// Unrouted turns down an answer for which no one descendant can be chosen.
type Unrouted struct {
	Answer Answer
	Cause  error
}

func (m Unrouted) apply(r *Fold) Verdict {
	r.read(m.Answer.Place)
	return Refuse(r.noteRefusal(m.Cause))
}
