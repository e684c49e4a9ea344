package local

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Person is someone who can be asked for user fields.
type Person interface {
	// Ask returns the text for one field; blank skips an optional one. It gives [io.EOF] if the
	// person will answer no more, and gives up when ctx ends.
	Ask(ctx context.Context, w schemas.Waiting) (string, error)
	// Refused says why the answers were not taken.
	Refused(reason error)
}

// Supply is where a run's user and event fields come from. The zero Supply has none.
type Supply struct {
	// Answers holds text by FIELD, or by RUN.FIELD for one descendant among several. Each is given
	// once, and removed when it has been.
	Answers map[string]string
	// Machine is the run's. Answers to its event fields are given at once, since events are kept.
	Machine *compiled.Machine
	// Person, if there is one, is asked for the user fields that Answers lacks.
	Person Person

	skipped map[question]bool
}

type question struct {
	run, field string
	visit      int
}

func questionOf(w schemas.Waiting) question { return question{w.Run, w.Field, w.Visit} }

func (s *Supply) giveEvents(ctx context.Context, r *Run) error {
	if s.Machine == nil {
		return nil
	}
	early := maps.Clone(s.Answers)
	maps.DeleteFunc(early, func(name, _ string) bool { f := s.Machine.Field(name); return f == nil || !f.Event })
	if len(early) == 0 {
		return nil
	}
	if err := r.Client.Answer(ctx, client.Answer{Run: r.ID, Text: early}); err != nil {
		if run, showErr := r.Client.Show(ctx, r.ID); showErr == nil && run.Status.Ended() {
			return nil // it did not need them
		}
		return err
	}
	for name := range early {
		delete(s.Answers, name)
	}
	return nil
}

// key returns the entry of Answers that w takes, or "".
func (s *Supply) key(w schemas.Waiting) string {
	for _, key := range []string{w.Run + "." + w.Field, w.Field} {
		if _, ok := s.Answers[key]; ok && w.From != schemas.FromAgent {
			return key
		}
	}
	return ""
}

func (s *Supply) answered(w schemas.Waiting) bool { return s.key(w) != "" }

func (s *Supply) askable(w schemas.Waiting) bool {
	return s.Person != nil && spec.Person(w.From) && !s.skipped[questionOf(w)]
}

// answerable adds to what a tree waits for the fields that may be corrected, in the runs that stand still for a person.
func answerable(run *schemas.Run) []schemas.Waiting {
	asks := map[string]bool{}
	for _, w := range run.Waiting {
		asks[w.Run] = asks[w.Run] || spec.Person(w.From)
	}
	return slices.Concat(run.Waiting, slices.DeleteFunc(slices.Clone(run.Correctable), func(w schemas.Waiting) bool { return !asks[w.Run] }))
}

func (s *Supply) has(run *schemas.Run) bool {
	return slices.ContainsFunc(answerable(run), s.answered) || slices.ContainsFunc(run.Waiting, s.askable)
}

// give makes one answer to one of the runs that wait. It holds all that we have for that run, since
// a required field alone would move the run on before an optional one arrived.
func (s *Supply) give(ctx context.Context, r *Run, run *schemas.Run) error {
	open, pick := answerable(run), s.answered
	if !slices.ContainsFunc(open, pick) {
		open, pick = slices.Clone(run.Waiting), s.askable
	}
	first := open[slices.IndexFunc(open, pick)]
	fields := slices.DeleteFunc(open, func(w schemas.Waiting) bool { return w.Run != first.Run || !pick(w) })
	if !s.answered(first) {
		return s.ask(ctx, r, fields)
	}
	answer := client.Answer{Run: first.Run, Visit: first.Visit, Text: map[string]string{}}
	for _, w := range fields {
		elsewhere := func(other schemas.Waiting) bool {
			return other.Field == w.Field && other.Run != w.Run && other.From != schemas.FromAgent
		}
		if s.key(w) == w.Field && w.Run != r.ID && slices.ContainsFunc(run.Waiting, elsewhere) {
			answer.Run, answer.Visit = r.ID, 0 // an answer that names no run must fit only one, and the mesh says why not
		}
		answer.Text[w.Field] = s.Answers[s.key(w)]
	}
	if err := r.Client.Answer(ctx, answer); err != nil {
		return err
	}
	for _, w := range fields {
		delete(s.Answers, s.key(w))
	}
	return nil
}

// ask puts one visit's questions to the person, and drops them if the run stops waiting.
func (s *Supply) ask(ctx context.Context, r *Run, fields []schemas.Waiting) error {
	first := fields[0]
	asking, abandon := context.WithCancel(ctx)
	defer abandon()
	go func() {
		defer abandon()
		_, _ = r.Client.Until(asking, first.Run, func(run *schemas.Run) bool {
			return !slices.ContainsFunc(run.Waiting, func(w schemas.Waiting) bool { return questionOf(w) == questionOf(first) })
		})
	}()
	answer := client.Answer{Run: first.Run, Visit: first.Visit, Text: map[string]string{}}
	for _, w := range fields {
		text, err := s.Person.Ask(asking, w)
		switch {
		case errors.Is(err, io.EOF):
			s.Person = nil
			return nil
		case asking.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		case codec.Blank(text):
			if s.skipped == nil {
				s.skipped = map[question]bool{}
			}
			s.skipped[questionOf(w)] = true
		default:
			answer.Text[w.Field] = text
		}
	}
	if len(answer.Text) == 0 {
		return nil
	}
	err := r.Client.Answer(ctx, answer)
	if schemas.CodeOf(err) == schemas.CodeRefused || schemas.CodeOf(err) == schemas.CodeInvalid {
		s.Person.Refused(err)
		return nil
	}
	return err
}
