package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/schemas"
)

// maxCrashes is how often a coordinator may die in one step before its run is failed.
const maxCrashes = 3

// risk counts the tries at a step that is large enough to kill its coordinator. The count is stored before
// each, and removed by any that comes back, so it outlasts only a crash.
type risk struct {
	parts *Parts
	run   string
	base  uint64
	begun bool
}

type tries struct {
	V     int    `json:"v"`
	Base  uint64 `json:"base"` // the revision that the step begins from
	Count int    `json:"count"`
}

func (r *risk) key() string { return "step." + r.run }

// begin is for [admission.Meter.Large].
func (r *risk) begin() (alone bool, err error) {
	value, revision, err := r.parts.Store.GetMeta(r.parts.Term, r.key())
	if err != nil {
		return false, err
	}
	var earlier tries
	if json.Unmarshal(value, &earlier) != nil || earlier.Base != r.base {
		earlier.Count = 0
	}
	r.begun = true
	if earlier.Count >= maxCrashes {
		return false, fmt.Errorf("%w: %d coordinators in a row have died in it", engine.ErrTooCostly, earlier.Count)
	}
	next := schemas.JSON(tries{V: schemas.Version, Base: r.base, Count: earlier.Count + 1})
	_, err = r.parts.Store.PutMeta(r.parts.Term, r.key(), []byte(next), revision)
	return earlier.Count > 0, err
}

func (r *risk) end() {
	if r.begun {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.parts.Term), time.Second)
		defer cancel()
		_ = r.parts.Store.DeleteMeta(ctx, r.key()) // a count for an older revision is passed over
	}
}
