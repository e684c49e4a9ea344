package trigger

import (
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// Target names a run: by its id, or by the values of indexed fields.
type Target struct {
	Run   string
	Where []Condition
}

// Condition is the value of an indexed field, as text.
type Condition struct{ Field, Value string }

// TargetOf returns the target by which a trigger that answers would find a run.
func TargetOf(t *compiled.Trigger, run string, indexed schemas.Fields) Target {
	if t.Run != nil {
		return Target{Run: run}
	}
	where := make([]Condition, len(t.Where))
	for i, b := range t.Where {
		where[i] = Condition{b.Name, codec.Text(indexed[b.Name])}
	}
	return Target{Where: where}
}

// String is the same for two targets of one trigger only if they are equal.
func (t Target) String() string {
	if t.Where == nil {
		return "the id " + t.Run
	}
	parts := make([]string, len(t.Where))
	for i, c := range t.Where {
		parts[i] = c.Field + " " + strconv.Quote(c.Value)
	}
	return strings.Join(parts, " and ")
}
