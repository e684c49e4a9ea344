package reducer

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// unseen is a write that was taken while a function had an older copy of the context, or an event for the
// `into` of a call that is out. If the call replaces that field, the write is made again on top.
type unseen struct {
	// Sent is the last attempt that had gone out, and Seq is past the run's last event before the write.
	Sent  int           `json:"sent"`
	Seq   int           `json:"seq"`
	Field string        `json:"field"`
	Value schemas.Value `json:"value"`
	Text  bool          `json:"text,omitempty"`
	Into  bool          `json:"into,omitempty"`
}

// keepUnseen notes a write if some call that is out may replace its field without having seen it.
func (r *Fold) keepUnseen(by string, c change) {
	if c.added == nil {
		return
	}
	holders := 0
	for i := range r.Calls {
		if call := &r.Calls[i]; call.N != 0 && call.N <= r.sent && call.Role != stored.RoleCondition && r.machine.Functions[call.Callee] {
			holders++
		}
	}
	if r.machine.Functions[by] {
		holders-- // the writer itself
	}
	into := by == string(schemas.FromEvent) && fieldtype.Collects(c.field.Type) && r.Visit.Step == stored.StepWork && r.state() != nil &&
		slices.ContainsFunc(r.state().Calls, func(call compiled.Call) bool { return call.Into == c.field })
	if holders <= 0 && !into {
		return
	}
	write := unseen{Into: into, Sent: r.sent, Seq: r.Seq + 1, Field: c.field.Name, Value: c.added.Value, Text: c.added.Text}
	if !fieldtype.Collects(c.field.Type) {
		write.Value, write.Text = *cmp.Or(c.value, &schemas.Value{}), false
	}
	r.values.push(&r.Visit.Unseen, inlineBytes, codec.Pack(&write))
}

// unseenBy returns what a call's copy of the context lacks, oldest first. Seen is the last event that the
// copy had. A worker that does not say is taken to have the copy that first went out.
func (r *Run) unseenBy(c *stored.Call, seen int) (writes []unseen, err error) {
	for log := r.Visit.Unseen; log.Count > 0; {
		var write unseen
		if err := r.values.pop(&log, &write); err != nil {
			return nil, err
		}
		if write.Sent < c.N || write.Seq <= seen {
			break
		}
		writes = append(writes, write)
	}
	slices.Reverse(writes)
	return writes, nil
}

// replaceSeen works out a field's value if a call replaces what it has seen of it.
func (r *Run) replaceSeen(f *compiled.Field, offer Offer, missed []unseen) (change, error) {
	next, err := r.replace(f, offer)
	for _, write := range missed {
		if err == nil && write.Field == f.Name {
			next, err = r.writeTo(f, *cmp.Or(next.value, &schemas.Value{}), next.value != nil, Offer{Value: write.Value, Text: write.Text})
		}
	}
	next.more = nil // the whole value is new
	return next, err
}

// replaceInto works out the value of a call's `into`, or with no call, of a forEach's. The events that came
// during the work stay, but for those that an earlier round of a loop has put in.
func (r *Run) replaceInto(c *stored.Call, f *compiled.Field, offer Offer) (change, error) {
	since := &stored.Call{}
	if c != nil && r.state().Kind == compiled.Loop {
		since.N = c.N - c.Attempt + 1 // its first attempt
		if c.Suspension != nil {
			since.N = c.Suspension.First
		}
	}
	missed, err := r.unseenBy(since, 0)
	if err != nil {
		return change{}, err
	}
	return r.replaceSeen(f, offer, slices.DeleteFunc(missed, func(write unseen) bool { return !write.Into }))
}

// clearInto takes an earlier result out of the `into` of work that will not finish.
func (r *Fold) clearInto(c *stored.Call, f *compiled.Field) {
	events, err := change{field: f}, error(nil)
	if fieldtype.Collects(f.Type) {
		events, err = r.replaceInto(c, f, Offer{})
	}
	if err != nil { // the events alone do not fit the field's schema, so it stays whole
		return
	}
	r.keep(string(schemas.FromEvent), events)
}
