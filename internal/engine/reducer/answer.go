package reducer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Answer gives user and event fields, all or nothing.
type Answer struct {
	Fields map[string]Offer
	// Stamp is when it was sent. Every answer stamped earlier has been applied.
	Stamp   schemas.Time
	Visit   int          // if not 0, the only visit that it may land in
	To      string       // if set, the only run of the tree that may take it
	Basis   string       // if set, the [Basis] that the run must have; no descendant takes it then
	Place   stored.Place // if it came through the inbox
	Request string       // goes into the written event
	// User names the key that it came with, and Who is what its sender calls itself. They go there too.
	User, Who string
	// BySubmitter means that the root run's submitter has sent it, who may give only what is asked of it.
	BySubmitter bool
}

func (m Answer) apply(r *Fold) Verdict {
	if r.hasRefused(m.Place) {
		return Refuse(errRefusedBefore)
	}
	if r.hasSeen(m) {
		return Verdict{}
	}
	if r.Status.Ended() && !r.Held {
		return Refuse(r.over())
	}
	r.read(m.Place)
	r.now = max(r.now, m.Stamp)
	r.age(m.Stamp)
	r.advance()
	// A stale basis is not noted in the history, since its sender is only shown the run again. An answer with a basis
	// and no fields asks only whether it is a repeat, and it is not.
	if m.Basis != "" && (m.Basis != Basis(r.Record) || len(m.Fields) == 0) {
		return Refuse(errOtherBasis)
	}
	return Refuse(r.noteRefusal(r.answer(m)))
}

// hasSeen reports whether an answer is a repeat of one that the run has read, taken or passed on.
func (r *Run) hasSeen(m Answer) bool {
	return r.hasRead(m.Place) || m.Request != "" && r.knowsRequest(requestDigest(m.Request))
}

func (r *Fold) noteRefusal(refusal error) error {
	if refusal != nil && !r.Status.Ended() {
		r.note(schemas.Event{Type: schemas.EventRefused, Reason: codec.Cut(refusal.Error(), schemas.MaxErrorBytes)})
	}
	return refusal
}

// over is the refusal of a run that has ended, or is about to.
func (r *Run) over() error {
	if r.Status.Ended() {
		return fmt.Errorf("run %s has already ended as %s", r.ID, r.Status)
	}
	return fmt.Errorf("run %s is already ending as %s", r.ID, r.Ending)
}

func (r *Fold) answer(m Answer) error {
	replies, rest, err := r.replies(m)
	switch {
	case !r.live() && r.Fate != stored.FateHold && (!r.hasQuestions() || rest != nil): // a call that undoes may ask
		return r.over()
	case len(m.Fields) == 0:
		return errors.New("the answer gives no field")
	case !m.isFor(r.Run):
		return fmt.Errorf("run %s does not wait under %s for %s", m.To, r.ID, codec.Cut(strings.Join(sortedKeys(m.Fields), " or "), schemas.MaxNameLength))
	case err != nil:
		return err
	case m.Visit != 0 && m.Visit != r.Path.Count:
		return fmt.Errorf("the answer is for visit %d, but the run is in visit %d, in state %s", m.Visit, r.Path.Count, r.State)
	}
	changes := map[schemas.From][]change{}
	var misfits fieldtype.Misfits
	for _, name := range rest {
		if from, c, err := r.answerField(name, m); err != nil {
			misfits.Add(name, err)
		} else {
			changes[from] = append(changes[from], c)
		}
		if r.machine.Field(name) == nil {
			break // a request may have any number of those
		}
	}
	if err := misfits.Err(); err != nil {
		return err
	}
	for _, from := range []schemas.From{schemas.FromEvent, schemas.FromUser} {
		if event := r.written(string(from), changes[from]...); event.Fields != nil {
			if from == schemas.FromUser {
				r.Visit.Answered = append(r.Visit.Answered, event.Fields...)
			}
			event.By, event.Request, event.User, event.Who = string(from), m.Request, m.User, m.Who
			r.note(event)
		}
	}
	if replies != nil {
		event := r.takeReplies(replies)
		event.Request, event.User, event.Who = m.Request, m.User, m.Who
		r.note(event)
	}
	if m.Request != "" {
		r.keepRequest(requestDigest(m.Request))
	}
	r.took(m.Place)
	r.resetVisits()
	if rest != nil {
		r.reconsider()
	}
	return nil
}

// answerField checks one field of an answer, and says as whom it is written.
func (r *Fold) answerField(name string, m Answer) (from schemas.From, c change, err error) {
	f, offer := r.machine.Field(name), m.Fields[name]
	if f == nil {
		return "", c, unknownField(r.machine, name)
	}
	from, required, err := r.mayAnswer(f, m)
	if err != nil {
		return "", c, err
	}
	if m.BySubmitter && isJournal(&offer.Value) {
		return "", c, about(f, schemas.ErrNoValue)
	}
	switch c, err = r.write(f, offer); {
	case err != nil:
	case m.BySubmitter && isJournal(c.value): // as a blob that is named by its reference
		err = about(f, schemas.ErrNoValue)
	case c.value == nil && required:
		err = fmt.Errorf("the answer for %s is blank", name)
	}
	c.added = &offer
	return from, c, err
}

// isJournal reports a reference to what an agent has said and done, whose id can be worked out.
func isJournal(v *schemas.Value) bool {
	return v != nil && v.Ref != nil && strings.HasPrefix(v.Ref.ID, protocol.JournalPrefix)
}

func (m Answer) isFor(r *Run) bool { return m.To == "" || m.To == r.ID }

func (m Answer) mayGive(q compiled.Requirement) bool {
	return !m.BySubmitter || q.From == schemas.FromSubmitter
}

// mayAnswer says as whom a field can be answered now, or why it cannot. A field that is also an
// event's may come at any time, though a person is asked for it.
func (r *Run) mayAnswer(f *compiled.Field, m Answer) (from schemas.From, required bool, err error) {
	var requires []compiled.Requirement
	if r.live() {
		requires = r.state().Requires
	}
	i := slices.IndexFunc(requires, func(q compiled.Requirement) bool { return q.Field == f && spec.Person(q.From) && m.mayGive(q) })
	switch {
	case !r.live():
		err = fmt.Errorf("the run is held, and takes only events until it is retried: %s is none", f.Name)
	case r.queued() && r.Visit.Step < stored.StepWork:
		err = fmt.Errorf("the run is queued, and has not asked for %s yet", f.Name)
	case i < 0 && m.BySubmitter:
		err = fmt.Errorf("the run does not ask its submitter for %s: it is in state %s", f.Name, r.State)
	case i < 0:
		err = fmt.Errorf("the run does not wait for a person or an event to give %s: it is in state %s", f.Name, r.State)
	case slices.Contains(r.Visit.Answered, f.Name):
		err = fmt.Errorf("%s has already been answered in state %s", f.Name, r.State)
	case m.Stamp < r.Visit.Entered || r.Visit.Step < stored.StepWork:
		err = fmt.Errorf("the answer for %s was sent before the run asked for it in state %s", f.Name, r.State)
	case r.Visit.Step == stored.StepRecover || r.Visit.Leaving != 0:
		err = fmt.Errorf("the run no longer waits for %s: it is leaving state %s", f.Name, r.State)
	default:
		return schemas.FromUser, requires[i].Required, nil
	}
	switch {
	case !f.Event || m.BySubmitter:
		return "", false, err
	case r.present(f.Name) && !fieldtype.Collects(f.Type):
		return "", false, fmt.Errorf("%s already has a value, and is no list or map", f.Name)
	}
	return schemas.FromEvent, true, nil
}

// Signal is an answer that a trigger has chosen one run for. No descendant takes it, nor a later run with the same id.
type Signal struct {
	Answer
	Life string
}

func (m Signal) apply(r *Fold) Verdict {
	if r.Life != m.Life {
		return Refuse(fmt.Errorf("run %s has been purged", r.ID))
	}
	return m.Answer.apply(r)
}
