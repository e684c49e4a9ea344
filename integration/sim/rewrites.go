package sim

import (
	"context"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// rewrites has another program write a record again, with no events and no head. That changes nothing
// for the run, but the leader's copy is then stale.
var rewrites = feature{
	reaches: []string{"record written again"},
	begin: func(m *mesh) {
		runs := m.client.Streams(ns).Runs
		m.onRevision(func(r revision) {
			if r.ended || !m.chance(m.storm.stray/5) {
				return
			}
			same := *r.record
			same.Events = schemas.Log{}
			write := streams.Write{Subject: topology.Record(ns, r.id), Data: codec.Pack(&same), Compare: true, Last: r.place}
			m.goes(func() func() {
				err := runs.Append(context.Background(), []streams.Write{write})[0].Err
				return func() {
					if err == nil {
						m.reach("record written again")
					}
				}
			})
		})
	},
}
