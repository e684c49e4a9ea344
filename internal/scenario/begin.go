package scenario

import (
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func (p *play) begin() error {
	input, fields := schemas.Value{Inline: p.text(&p.test.Input)}, p.offers(p.root, p.test.Context)
	if p.test.From == nil {
		return p.world.Apply(p.id, reducer.Start{Machine: p.root.Name, Input: input, Fields: fields})
	}
	if err := p.world.Put(p.entering(p.test.From, input, fields)); err != nil {
		return err
	}
	return p.world.Apply(p.id, reducer.Tick{})
}

// entering makes the record of a run that has just come to a state, and has yet to run its onEnter.
func (p *play) entering(from *Beginning, input schemas.Value, fields map[string]reducer.Offer) *stored.Record {
	now, name := p.world.Now, codec.Pack(from.State)
	record := &stored.Record{
		V: stored.Format, ID: p.id, Machine: p.root.Name, Status: schemas.StatusRunning, Started: now, Input: input,
		State: from.State, Visit: stored.Visit{Entered: now, Entering: true},
		Path:    schemas.Log{Count: 1, Bytes: int64(len(name))},
		Context: map[string]schemas.Value{}, Indexed: schemas.Fields{}, Visits: map[string][2]int{},
	}
	record.Path.Tail = append(record.Path.Tail, name)
	if timeout := p.root.Policy.Timeout; timeout > 0 {
		record.Deadline = now.Add(timeout)
	}
	if from.Output != nil {
		record.Output = &schemas.Value{Inline: p.text(&from.Output)}
	}
	if from.Data != nil {
		record.Data = &schemas.Value{Inline: from.Data}
	}
	for _, visits := range from.Visits {
		record.Visits[visits.Name] = [2]int{visits.Value, visits.Value}
	}
	visits := record.Visits[from.State][0] + 1
	record.Visits[from.State] = [2]int{visits, visits}
	for _, f := range p.root.Fields {
		value := f.Default
		if offer, given := fields[f.Name]; given {
			value, _ = fieldtype.Fit(f.Field, offer.Value.Inline) // checked on loading
		}
		if text, isText := value.(string); isText && f.Type == schemas.TypeBlob {
			record.Context[f.Name] = schemas.Value{Ref: new(p.world.Upload(p.id, []byte(text), schemas.FormatBlob))}
		} else if value != nil {
			record.Context[f.Name] = schemas.Value{Inline: value}
		}
		if text, isText := value.(string); f.Index && isText {
			record.Indexed[f.Name] = reducer.Clip(text)
		} else if f.Index && value != nil {
			record.Indexed[f.Name] = value
		}
	}
	return record
}

// beginsByMessage reports whether a test leaves the start of its run to one of its steps.
func (p *play) beginsByMessage() bool {
	t := p.test
	return t.Input == nil && t.Context == nil && t.From == nil && slices.ContainsFunc(t.Steps, func(m Move) bool {
		return m.Trigger != "" && !p.root.Trigger(m.Trigger).Answers
	})
}
