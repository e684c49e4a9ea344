package reducer

import "fmt"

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
