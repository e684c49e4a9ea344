package reducer

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Start makes a run. The same start again changes nothing.
type Start struct {
	Machine string
	Input   schemas.Value
	Thread  string
	Fields  map[string]Offer
	// Priority and Batch are as in [protocol.StartRequest].
	Priority schemas.Priority
	Batch    string
	// Submitter, if set, owns the run and its thread, and cannot repeat anyone else's start.
	Submitter string
	// Life is new for each root run. A child has its parent's.
	Life string
	// Parent and Catalog are set for a child, whose input has been checked by its parent.
	Parent  *stored.Parent
	Catalog uint64
	// Around is as in [stored.Record].
	Around map[string]schemas.Value
	// Resume takes on a child that has ended, since its parent is retried.
	Resume bool
}

// StartOf checks a request for a root run.
func StartOf(request *protocol.StartRequest) (start Start, err error) {
	if err := errors.Join(naming.CheckCallee("machine", request.Machine), naming.Check("run id", request.ID), naming.CheckPriority(string(request.Priority))); err != nil {
		return start, err
	}
	start = Start{Machine: request.Machine, Thread: request.Thread, Input: schemas.Value{Inline: request.Input}}
	start.Priority, start.Batch = request.Priority, request.Batch
	if request.InputRef != nil {
		start.Input = schemas.Value{Ref: request.InputRef}
	}
	start.Fields, err = Offers(request.Given)
	return start, err
}

const maxThreadBytes = 256

func (m Start) apply(r *Fold) Verdict {
	if r.exists() && m.Submitter != "" && m.Submitter != r.Submitter {
		return Refuse(fmt.Errorf("run %s exists already: choose another id", r.ID))
	}
	if r.exists() && (m.Machine != r.Machine || m.Parent != nil || r.Parent != nil) {
		if m.Parent != nil && r.Parent != nil && m.Parent.Run == r.Parent.Run && m.Parent.Token == r.Parent.Token {
			return Verdict{}
		}
		if m.Resume && r.Parent != nil && m.Parent.Run == r.Parent.Run {
			return Refuse(r.rejoin(m.Parent))
		}
		return Refuse(fmt.Errorf("run %s exists already, as a run of %s", r.ID, r.Machine))
	}
	if m.Resume {
		return Refuse(errNotResumed)
	}
	if m.Parent != nil && r.machine.Policy.Concurrency != nil {
		return Refuse(fmt.Errorf("%s has policy.concurrency, so it can only be started, and not called", r.Machine))
	}
	if len(m.Thread) > maxThreadBytes && m.Parent == nil || !utf8.ValidString(m.Thread) {
		return Refuse(fmt.Errorf("a thread is text of at most %d bytes", maxThreadBytes))
	}
	input := m.Input
	if m.Parent == nil {
		var err error
		if input, err = r.takeText(m.Input); err != nil {
			return Refuse(fmt.Errorf("the input: %w", err))
		}
	}
	given, err := r.inputs(r.machine, m.Fields)
	if err != nil {
		return Refuse(err)
	}
	var origin []byte
	var blobs map[string]schemas.Ref
	if m.Parent == nil {
		if origin, blobs, err = r.origin(m.Thread, input, given); err != nil {
			return Refuse(err)
		}
	}
	if r.exists() {
		if !slices.Equal(origin, r.Origin) || !r.sameBlobs(blobs) {
			return Refuse(fmt.Errorf("run %s exists already, with another input, thread or fields: choose another id", r.ID))
		}
		if m.Priority != "" && m.Priority != cmp.Or(r.Turn.Priority, schemas.PriorityNormal) {
			return Refuse(fmt.Errorf("run %s exists already, with another priority", r.ID))
		}
		return Verdict{}
	}
	if own := r.callee(r.Machine); m.Parent == nil && own != nil && own.Machine != nil && own.Retry != nil && own.Retry.Attempts > 1 {
		r.Outer, r.machine = true, own.Runs(true)
	}
	r.create(m.Parent, r.machine.Initial.Name)
	r.Submitter, r.Around = m.Submitter, m.Around
	r.Input, r.Thread, r.Origin, r.OriginBlobs = input, m.Thread, origin, blobs
	if m.Submitter != "" && m.Thread != "" {
		r.Thread = m.Submitter + "/" + m.Thread
	}
	for _, f := range r.machine.Fields {
		r.setDefault(f)
	}
	r.keep(byStart, given...)
	return Verdict{}
}

func (r *Fold) setDefault(f *compiled.Field) {
	if f.Default != nil {
		c, _ := r.replace(f, Offer{Value: schemas.Value{Inline: f.Default}}) // checked with the definition
		r.keep(byDefault, c)
	}
}

// Seed returns the record that a message fills in if its run does not exist yet, or nil if it makes no run.
func Seed(id string, m Message) *stored.Record {
	if fork, is := m.(Fork); is {
		return &stored.Record{ID: id, Machine: fork.From.Machine, Life: fork.Life, Catalog: fork.From.Catalog, Outer: fork.From.Outer}
	}
	if start, is := StartIn(m); is {
		return &stored.Record{
			ID: id, Machine: start.Machine, Life: start.Life, Catalog: start.Catalog, Parent: start.Parent,
			Revived: start.Parent != nil && start.Parent.Revived,
		}
	}
	return nil
}

// StartIn returns a start, or the one that a parent sends with its cancellation in case the child has missed it.
func StartIn(m Message) (start Start, is bool) {
	if cancel, is := m.(Cancel); is && cancel.Child != nil {
		return *cancel.Child, true
	}
	start, is = m.(Start)
	return start, is
}

func makesRun(m Message) bool {
	_, starts := StartIn(m)
	_, forks := m.(Fork)
	return starts || forks
}

func (r *Fold) create(parent *stored.Parent, state string) {
	r.V, r.Status, r.Started, r.Parent = stored.Format, schemas.StatusRunning, r.now, parent
	r.setDeadline(r.now)
	r.note(schemas.Event{Type: schemas.EventStarted})
	r.events[len(r.events)-1].State = state // in which it is about to begin
}

// origin digests what a start says, however its values are held.
func (r *Run) origin(thread string, input schemas.Value, given []change) ([]byte, map[string]schemas.Ref, error) {
	var blobs map[string]schemas.Ref
	text, err := r.values.load(input)
	parts := []any{thread, text}
	for _, c := range given {
		var plain any
		switch {
		case err != nil || c.value == nil:
		case c.field.Type == schemas.TypeBlob:
			if blobs == nil {
				blobs = map[string]schemas.Ref{}
			}
			blobs[c.field.Name], plain = *c.value.Ref, c.value.Ref.Size
		default:
			plain, err = r.values.load(*c.value)
		}
		parts = append(parts, c.field.Name, plain)
	}
	sum := sha256.Sum256(codec.Pack(parts))
	return sum[:16], blobs, err
}

func (r *Run) sameBlobs(blobs map[string]schemas.Ref) bool {
	for name, ref := range blobs {
		first := r.OriginBlobs[name]
		for i := 0; ref != first && i < refs.Parts(ref); i++ {
			a, errA := refs.Part(ref, r.values.part, i)
			b, errB := refs.Part(first, r.values.part, i)
			if errA != nil || errB != nil || string(a) != string(b) {
				return false
			}
		}
	}
	return true
}

// By returns the start as a submitter's, unless that is empty.
func (m Start) By(submitter string) Start {
	m.Submitter = submitter
	if m.Batch != "" && submitter != "" { // all its batches are one share, or it could give each run its own
		m.Batch = "of " + submitter
	}
	return m
}
