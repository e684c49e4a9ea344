package scenario

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func (w *Wording) matches(text string) bool {
	if w.Whole != nil {
		return text == *w.Whole
	}
	return strings.Contains(text, w.Contains)
}

func (p *play) compareText(at any, what string, want *Wording, got string) {
	switch {
	case want.matches(got):
	case want.Whole != nil:
		p.report(at, &Difference{*want.Whole, got}, "%s differs", what)
	default:
		p.report(at, &Difference{want.Contains, got}, "%s does not contain the text", what)
	}
}

// compareValues goes by JSON, where 2 and 2.0 are one number.
func (p *play) compareValues(at any, what string, want, got any) {
	if schemas.JSON(want) != schemas.JSON(got) {
		p.report(at, &Difference{want, got}, "%s differs", what)
	}
}

// compareNames passes over a list that the test leaves out.
func (p *play) compareNames(at *[]string, what string, want, got []string) {
	if p.file.Has(at) {
		p.compareValues(at, what, append([]string{}, want...), append([]string{}, got...))
	}
}

// load returns a plain value, and for a blob its content.
func (p *play) load(v schemas.Value) any {
	plain, err := refs.Load(refs.Content(v), p.world.Loader(p.id))
	p.must(p.test, err)
	return plain
}

func (p *play) compareFields(m *compiled.Machine, want spec.Ordered[any], got map[string]schemas.Value, where string) {
	for i := range want {
		entry := &want[i]
		value := p.value(m, entry)
		if f := m.Field(entry.Name); f != nil {
			if fitted, err := fieldtype.Fit(f.Field, value); err == nil {
				value = fitted
			}
		}
		p.compareValues(&entry.Value, "field "+entry.Name+where, value, p.load(got[entry.Name]))
	}
}

// status is the one that a test expects at its end. A test that forgets to say cannot pass on a run that failed.
func (o *Outcome) status() schemas.Status {
	switch {
	case o.Status != "":
		return o.Status
	case o.Error != nil, o.Held != nil && *o.Held:
		return schemas.StatusFailed
	case len(o.Waiting) > 0:
		return schemas.StatusWaiting
	}
	return schemas.StatusCompleted
}

func (p *play) compare(want *Outcome, last bool) {
	run, err := p.world.View(p.id)
	if !p.must(want, err) {
		return
	}
	record, _ := p.world.Record(p.id) // View has read it
	if want.Status != "" {
		p.compareValues(&want.Status, "the status", want.Status, run.Status)
	} else if last {
		p.compareValues(want, "the status", want.status(), run.Status)
	}
	if want.Held != nil {
		p.compareValues(&want.Held, "whether it is held", *want.Held, run.Held)
	}
	if want.State != "" {
		p.compareValues(&want.State, "the state", want.State, run.State)
	}
	p.compareNames(&want.Path, "the path", want.Path, run.Path)
	p.compareFields(p.root, want.Context, record.Context, "")
	if p.file.Has(&want.Output) {
		p.compareOutput(want, record)
	}
	if want.Error != nil {
		p.compareError(want.Error, run.Error)
	}
	var waiting []string
	for _, w := range run.Waiting {
		if w.From != schemas.FromAgent {
			waiting = append(waiting, nameOf(w))
		}
	}
	p.compareNames(&want.Waiting, "what the run waits for", distinct(slices.Clone(want.Waiting)), distinct(waiting))
	p.compareHistory(want)
}

func (p *play) compareOutput(want *Outcome, record *stored.Record) {
	has := record.Status == schemas.StatusCompleted && record.Output != nil
	switch {
	case has && want.Output != nil:
		p.compareText(&want.Output, "the output", want.Output, codec.Text(p.load(*record.Output)))
	case has:
		p.compareValues(&want.Output, "the output", nil, codec.Text(p.load(*record.Output)))
	case want.Output != nil:
		p.report(&want.Output, nil, "the run has no output")
	}
}

func (p *play) compareError(want *Failure, got *schemas.Error) {
	if got == nil {
		p.report(want, nil, "the run has no error")
		return
	}
	if want.Kind != "" {
		p.compareValues(&want.Kind, "the error's kind", want.Kind, got.Kind)
	}
	if want.Message != nil {
		p.compareText(want, "the error's message", want.Message, got.Message)
	}
	if p.file.Has(&want.Code) {
		p.compareValues(&want.Code, "the error's code", want.Code, got.Code)
	}
	if want.State != "" {
		p.compareValues(&want.State, "the error's state", want.State, got.State)
	}
	p.compareNames(&want.Uncompensated, "what was not undone", want.Uncompensated, got.Uncompensated)
}

func (p *play) compareHistory(want *Outcome) {
	var compensated []string
	var emitted []schemas.Event
	for _, e := range p.world.History(p.id) {
		if e.Type == schemas.EventDelegate && e.Undoes != "" && e.Attempt == 1 {
			compensated = append(compensated, e.Undoes)
		} else if spec.Emitted(e) {
			emitted = append(emitted, e)
		}
	}
	p.compareNames(&want.Compensated, "what was compensated", want.Compensated, compensated)
	if !p.file.Has(&want.Emitted) {
		return
	}
	wantTypes, gotTypes := []string{}, []string{}
	for _, e := range want.Emitted {
		wantTypes = append(wantTypes, e.Type)
	}
	for _, e := range emitted {
		gotTypes = append(gotTypes, string(e.Type))
	}
	if !slices.Equal(wantTypes, gotTypes) {
		p.compareValues(&want.Emitted, "what was emitted", wantTypes, gotTypes)
		return
	}
	for i, e := range emitted {
		if at := &want.Emitted[i].Data; p.file.Has(at) {
			data, _ := codec.ParseJSON(e.Data) // nil if there is none
			p.compareValues(at, "the data of event "+string(e.Type), *at, data)
		}
	}
}
