package lease_test

import (
	"testing"
	"time"

	"github.com/stagebell/stagebell/internal/lease"
	"github.com/stagebell/stagebell/schemas"
)

func TestRenew(t *testing.T) {
	const length = 10 * time.Second
	var table lease.Table
	for _, step := range []struct {
		why, worker, holder string
		at                  time.Duration
		want                bool
	}{
		{"of two claims in one revision, the one that the record names wins", "a", "b", 0, false},
		{"the first to speak keeps a call with no holder", "a", "", 0, true},
		{"and keeps it while it is alive", "b", "", lease.Silence(length) - 1, false},
		{"but not once it is silent", "b", "", lease.Silence(length), true},
		{"the record's holder beats whoever spoke last", "a", "a", lease.Silence(length), true},
	} {
		w := &schemas.Write{Token: "t-1", Holder: step.worker}
		if got := table.Renew("run", w, &schemas.Call{Holder: step.holder}, time.Time{}.Add(step.at), length); got != step.want {
			t.Errorf("%s: got %t", step.why, got)
		}
	}
}
