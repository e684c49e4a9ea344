package sim

import (
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// hashed is the one agent that may have an entry, and applied is the hash that it is applied with.
const hashed, applied = "w1", "applied"

// entries gives some workers another entry than the applied one. Runs must end all the same.
var entries = feature{
	reaches: []string{"call served by a worker that is behind", "call left to a worker with the applied entry"},
	begin: func(m *mesh) {
		gentle := m.storm.gentle()
		m.onJob(func(j *job) {
			if j.Agent != hashed || m.program.catalogs[0].set.Callee(hashed) == nil {
				return
			}
			for _, other := range m.workers {
				if j.worker.entry == applied && other.behind() {
					m.reach("call left to a worker with the applied entry")
				}
				ahead := other.entry == applied && !other.leaving && time.Since(other.began) > time.Second
				must(!gentle || !ahead || !j.worker.behind(), ends, "%s is behind %s, and has been given a call", j.worker.conn.Name, other.conn.Name)
			}
			if j.worker.behind() {
				m.reach("call served by a worker that is behind")
			}
		})
	},
}

func (w *worker) behind() bool { return w.entry != "" && w.entry != applied }

func hashEntries(sources []schemas.Source) {
	for i := range sources {
		if sources[i].Name == hashed {
			sources[i].Entry = applied
		}
	}
}
