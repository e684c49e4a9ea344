package reducer

import (
	"cmp"
	"errors"
	"strings"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Barred says why each of "retry", "undo" and "cancel" would be refused, or do nothing. It leaves out advice on commands.
func (r *Run) Barred() map[string]string {
	barred := map[string]string{}
	for action, err := range map[string]error{"retry": Retry{}.check(r, nil), "undo": Retry{Undo: true}.check(r, nil), "cancel": r.cancellable()} {
		if err != nil {
			barred[action] = cmp.Or(errors.Unwrap(err), err).Error()
		}
	}
	return barred
}

// KeyText returns the run's concurrency key. Only its digest is kept, so once its fields have changed, the template stands in.
func (r *Run) KeyText() string {
	c := r.machine.Policy.Concurrency
	if r.Key == nil || c == nil || c.Key == nil {
		return ""
	}
	if digest, _ := r.digestOf("", c.Key); digest != stored.TicketOf(r.Record).Digest {
		return c.Key.String()
	}
	return strings.TrimSpace(r.label(c.Key, schemas.MaxIndexedBytes))
}
