package reducer

import (
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
)

// noteSteps keeps track of a child that has ended with steps which are not undone. It reports whether the child
// has not ended for good, since it is held and has been told otherwise.
func (r *Fold) noteSteps(m Report) (goesOn bool) {
	if !m.Held && !m.Unfinished {
		return false
	}
	var c stored.Call
	i, j := r.find(r.Calls, m.Token), r.find(r.Stopping, m.Token)
	switch {
	case i >= 0:
		c = r.stopping(&r.Calls[i])
	case j >= 0:
		c = r.Stopping[j]
	default:
		return false
	}
	c.Held, c.Reported = m.Held, new(m.Usage)
	switch {
	case !m.Held:
		child := stored.Call{Callee: c.Callee, Child: true, Run: r.childID(&c), Reported: c.Reported}
		r.values.push(&r.Unfinished, inlineBytes, codec.Pack(&child))
	case i >= 0:
		r.dismiss(c, stored.FateOpen)
	case c.Fate == stored.FateHold:
		r.Holding = append(r.Holding, c)
	default:
		return true
	}
	return false
}
