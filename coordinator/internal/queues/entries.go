package queues

import (
	"sync"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
)

// announced is the hashes of the applied entries, as workers were last told them.
type announced struct {
	mu      sync.Mutex
	version uint64
	entries map[string]string
}

// AnnounceEntries announces each applied entry that has changed since the last call, or all.
func (q *Queues) AnnounceEntries(all bool) {
	for _, agent := range q.parts.Roster.announced.update(q.parts.Catalog, all) {
		q.AnnounceEntry(agent)
	}
}

func (a *announced) update(c *catalog.Catalog, all bool) (changed []string) {
	version := c.Version()
	a.mu.Lock()
	known := a.version >= version
	a.mu.Unlock()
	if known && !all {
		return nil
	}
	list, entries := c.List(version), map[string]string{}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, applied := range list {
		if applied.Entry != "" && (all || a.entries[applied.Name] != applied.Entry) {
			changed = append(changed, applied.Name)
		}
		entries[applied.Name] = applied.Entry
	}
	a.version, a.entries = version, entries
	return changed
}

// AnnounceEntry has the workers that are behind stop, and say hello at once. One that misses it learns from its next welcome.
func (q *Queues) AnnounceEntry(agent string) {
	p := &q.parts
	if entry := p.Catalog.Entry(agent); entry != "" {
		_ = p.Conn.Publish(topology.Cancel(p.Namespace, agent, protocol.EntryRun, entry), nil)
	}
}
