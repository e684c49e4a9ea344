package sim

import (
	"context"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/schemas"
)

// compactions has some calls say that they have made their conversation smaller. However often that is sent, it is one
// event, and one that has been acknowledged is in the history.
var compactions = feature{
	reaches: []string{"compaction told"},
	begin: func(m *mesh) {
		events := map[string]int{}
		m.onJob(func(j *job) {
			if !j.dice.chance(10) {
				return
			}
			j.first = func(ctx context.Context) error {
				err := host.ConversantOf(ctx).Compacted(j.id)
				if err == nil {
					m.post(func() {
						must(events[j.id] == 1, once, "a compaction that was acknowledged is in no revision")
						m.reach("compaction told")
					})
				}
				return err
			}
		})
		m.onEvent(func(_ revision, e *schemas.Event) {
			if e.Type == schemas.EventCompacted {
				events[e.Reason]++
				must(events[e.Reason] == 1, once, "one compaction is two events")
			}
		})
	},
}
