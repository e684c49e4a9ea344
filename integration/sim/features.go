package sim

import (
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/schemas"
)

// feature is one side of the product, or one kind of trouble.
type feature struct {
	// begin is called for each schedule, once a coordinator leads.
	begin func(*mesh)
	// reaches names what the quick set must come to, lest the feature's checks pass for want of a chance to fail.
	reaches []string
}

func features() []feature {
	return []feature{
		bucket, weather, leaders, workers, writes, outcomes, suspensions, suspects, entries,
		starts, answers, submitters, inbox, outbox, ticks, cancels, repairs, purges, rewrites,
		archiving, sleepers, reads, followers, rebuilds, backups, turns, compactions,
	}
}

// hooks are the calls that features ask for.
type hooks struct {
	note []func(*inmemory.Note)
	// revision and event are called once the ledger has followed a revision.
	revision []func(revision)
	event    []func(revision, *schemas.Event)
	// job is called as a handler begins, and may change what it is to do.
	job      []func(*job)
	takeover []func()
	// archived is called when the last revision of a run that has ended, and is kept, leaves the bucket.
	archived []func(*account)
	// over is called in turn once all runs have ended, and its errands are waited for.
	over []func()
	// owed breaks a promise for as long as the mesh has yet to do something. That counts only if it lasts.
	owed []func()
}

// onNote asks for the notes of one kind, about one stream or, with "", about core messages.
func (m *mesh) onNote(kind inmemory.Kind, stream string, hear func(*inmemory.Note)) {
	m.on.note = append(m.on.note, func(n *inmemory.Note) {
		if n.Kind == kind && n.Stream == stream {
			hear(n)
		}
	})
}

func (m *mesh) onRevision(hear func(revision)) { m.on.revision = append(m.on.revision, hear) }

func (m *mesh) onEvent(hear func(revision, *schemas.Event)) { m.on.event = append(m.on.event, hear) }

func (m *mesh) onJob(hear func(*job)) { m.on.job = append(m.on.job, hear) }

func (m *mesh) onTakeover(hear func()) { m.on.takeover = append(m.on.takeover, hear) }

func (m *mesh) onArchived(hear func(*account)) { m.on.archived = append(m.on.archived, hear) }

func (m *mesh) onOver(do func()) { m.on.over = append(m.on.over, do) }

func (m *mesh) owes(check func()) { m.on.owed = append(m.on.owed, check) }
