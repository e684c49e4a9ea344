package reducer

import (
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// halt cuts a visit's work short, and keeps what a retry needs to take it up again.
func (r *Fold) halt() {
	if visit := &r.Visit; visit.Halt == nil {
		visit.Halt = &stored.Halt{Step: visit.Step, Leaving: visit.Leaving, Acted: visit.Acted}
	}
	for i := range r.Calls {
		r.keepHalted(&r.Calls[i])
	}
	r.cancelCalls(nil)
	r.dropInto()
}

// keepHalted notes a child whose call ends without a result, so that a retry need not redo its stages. Of a
// call that has been suspended, it notes those that have completed for it.
func (r *Fold) keepHalted(c *stored.Call) {
	exists := c.N != 0 && c.N <= r.sent || c.Run != ""
	switch s := r.state(); {
	case c.Role == stored.RoleUndo || s == nil || s.Join.Settled && r.Visit.Halt == nil:
	case c.Child && exists:
		r.values.push(&r.Visit.Halted, inlineBytes, r.haltedEntry(c))
	case c.Suspension != nil:
		done, _ := refs.Items(c.Suspension.Done, r.values.part) // without them, new children do the work
		for _, entry := range done {
			r.values.push(&r.Visit.Halted, inlineBytes, entry)
		}
	}
}

func (r *Run) haltedEntry(c *stored.Call) []byte {
	return codec.Pack(&stored.Call{Role: c.Role, Callee: c.Callee, Index: c.Index, Run: r.childID(c), Key: r.startKey(c), Reported: c.Reported})
}

// settleHalted notes a stopped child's last total, so that a retry counts only what it spends beyond that.
func (r *Fold) settleHalted(c *stored.Call) {
	if c.Child && c.Reported != nil && r.Visit.Halted.Count > 0 {
		r.values.push(&r.Visit.Halted, inlineBytes, codec.Pack(&stored.Call{Run: r.childID(c), Reported: c.Reported}))
	}
}

// settled gives the entries of keepHalted the totals of settleHalted, which have no key.
func settled(halted []stored.Call) []stored.Call {
	totals := map[string]*schemas.Usage{}
	for _, c := range halted {
		totals[c.Run] = c.Reported
	}
	halted = slices.DeleteFunc(halted, func(c stored.Call) bool { return c.Key == "" })
	for i := range halted {
		halted[i].Reported = totals[halted[i].Run]
	}
	return halted
}

// startKey differs between two calls if they would start different children.
func (r *Run) startKey(c *stored.Call) string {
	start := r.startOf(c)
	parts := []any{start.Machine, start.Parent.Key, start.Input}
	for _, name := range sortedKeys(start.Fields) {
		parts = append(parts, name, start.Fields[name].Value)
	}
	for _, name := range sortedKeys(start.Around) {
		parts = append(parts, name, start.Around[name])
	}
	for _, a := range start.Parent.Attach {
		parts = append(parts, &a)
	}
	return digest(codec.Pack(parts))
}

// haltedChild returns the child that a retry may take on for a call.
func (r *Fold) haltedChild(c *stored.Call) (old stored.Call, found bool) {
	if c.For != nil {
		return r.haltedNeed(c)
	}
	if c.Child && len(r.halted) > 0 {
		old, found = r.halted[r.startKey(c)]
	}
	return old, found
}

// haltedNeed returns the child that a needed call had when the visit was halted, if there was one.
func (r *Run) haltedNeed(c *stored.Call) (old stored.Call, found bool) {
	if !r.Visit.Retried || r.Visit.Halted.Count == 0 {
		return old, false
	}
	halted, _ := refs.ReadLog[stored.Call](r.Visit.Halted, r.values.part) // without it, a new child does the work
	key := r.startKey(c)
	for _, h := range settled(halted) {
		if h.Key == key {
			old, found = h, true
		}
	}
	return old, found
}

func (r *Fold) offerHalted(children ...stored.Call) {
	if r.halted == nil {
		r.halted = map[string]stored.Call{}
	}
	for _, c := range children {
		if c.Run != "" {
			r.halted[c.Key] = c
		}
	}
}
