package reducer

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// unseen is a write that was taken while a function had an older copy of the context. If the function
// replaces that field, the write is made again on top.
type unseen struct {
	// Sent is the last attempt that had gone out, and Seq is past the run's last event before the write.
	Sent  int           `json:"sent"`
	Seq   int           `json:"seq"`
	Field string        `json:"field"`
	Value schemas.Value `json:"value"`
	Text  bool          `json:"text,omitempty"`
}

func (r *Revision) keepUnseen(by string, c change) {
	if c.added == nil {
		return
	}
	holders := 0
	for i := range r.Calls {
		if call := &r.Calls[i]; call.N != 0 && call.N <= r.sent && call.Role != schemas.RoleCondition && r.machine.Functions[call.Callee] {
			holders++
		}
	}
	if r.machine.Functions[by] {
		holders-- // the writer itself
	}
	if holders <= 0 {
		return
	}
	write := unseen{Sent: r.sent, Seq: r.Seq + 1, Field: c.field.Name, Value: c.added.Value, Text: c.added.Text}
	if !c.field.Type.Collects() {
		write.Value, write.Text = *cmp.Or(c.value, &schemas.Value{}), false
	}
	r.values.push(&r.Visit.Unseen, inlineBytes, schemas.Pack(&write))
}

// unseenBy returns what a call's copy of the context lacks, oldest first. Seen is the last event that the
// copy had. A worker that does not say is taken to have the copy that first went out.
func (r *Run) unseenBy(c *schemas.Call, seen int) (writes []unseen, err error) {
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

// replaceSeen works out a field's value if a function replaces what it has seen of it.
func (r *Run) replaceSeen(f *machine.Field, v schemas.Value, missed []unseen) (change, error) {
	next, err := r.replace(f, Offer{Value: v})
	for _, write := range missed {
		if err == nil && write.Field == f.Name {
			next, err = r.writeTo(f, *cmp.Or(next.value, &schemas.Value{}), next.value != nil, Offer{write.Value, write.Text})
		}
	}
	return next, err
}
