package sim

import (
	"bytes"
	"context"
	"time"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
)

// backup is one that an operator has been told is whole.
type backup struct {
	file  []byte
	began time.Time
	// The bucket ended at least, when it was begun, and at most.
	least, most uint64
}

// backups has an operator back the mesh up in the storm, and slowly, so that it is trimmed and purged meanwhile. Once the
// schedule is over, the backup is restored.
var backups = feature{
	reaches: []string{
		"backup", "backup failed", "backup killed", "backup frozen", "backup of a trimmed bucket", "purge during a backup", "commit during a backup",
		"restore", "restore killed", "restore after other definitions", "restore into a mesh that was used", "run restored at work",
		"run restored from the archive", "purged run left out of a restore", "call made after a restore", "start repeated after a restore",
	},
	begin: func(m *mesh) {
		if !m.chance(35) {
			return
		}
		var taken *backup
		keep := func(b *backup) { taken = b }
		begun := false
		begin := func() {
			if !begun {
				begun = true
				m.backUp(keep)
			}
		}
		m.after(m.within(m.storm.lasts), begin)
		// The worst time is when something is about to be removed.
		m.onNote(inmemory.Stored, topology.MetaStream(ns), func(n *inmemory.Note) {
			if n.Subject == topology.Meta(ns, "upkeep") && m.chance(30) {
				begin()
			}
		})
		m.onOver(func() {
			must(taken != nil, restorable, "no backup has succeeded")
			m.stop()
			m.restore(taken)
		})
	},
}

// backUp tries until a backup succeeds.
func (m *mesh) backUp(done func(*backup)) {
	l, conn := &m.ledger, m.net.Connect(m.name("backup"))
	b := &backup{began: time.Now(), least: l.shelf.last}
	m.logf("", "%s begins", conn.Name)
	// A pause at any point stands for a large store, or a slow disk. One beyond the backup's hold lets the mesh go on trimming.
	pause := m.within(pick(m.dice, 3*time.Second, 15*time.Second, 40*time.Second))
	if !m.calmed() && m.fault(400, "backup frozen") {
		m.after(m.within(40*m.latency), func() { conn.Freeze(pause) })
		m.after(pause, func() { m.moved = time.Now() })
	} else if m.fault(10*m.storm.leader, "backup killed") {
		m.after(m.within(40*m.latency), conn.Crash)
	}
	var file bytes.Buffer
	m.command(conn, func(ctx context.Context, conn *inmemory.Conn) error {
		return coordinator.BackupOn(ctx, conn, coordinator.Config{}, opener(conn.Streams(ns)), &file)
	}, func(err error) {
		if err != nil {
			m.reach("backup failed")
			m.after(m.within(2*time.Second), func() { m.backUp(done) })
			return
		}
		b.file, b.most = file.Bytes(), l.shelf.last
		m.tallyBackup(b)
		done(b)
	})
}

// command runs an operator's process, which dies if its connection crashes.
func (m *mesh) command(conn *inmemory.Conn, run func(context.Context, *inmemory.Conn) error, done func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	m.processes.Go(func() {
		<-conn.Gone()
		cancel()
	})
	m.goes(func() func() {
		defer conn.Crash()
		err := run(ctx, conn)
		return func() {
			m.logf("", "%s ends with %v", conn.Name, err)
			done(err)
		}
	})
}

func (m *mesh) tallyBackup(b *backup) {
	m.reach("backup")
	if m.ledger.shelf.trimmed > 0 {
		m.reach("backup of a trimmed bucket")
	}
	if b.most > b.least {
		m.reach("commit during a backup")
	}
	for _, a := range m.ledger.order {
		if a.marked > b.least {
			m.reach("purge during a backup")
		}
	}
}
