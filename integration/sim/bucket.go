package sim

import (
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
)

// bucket hands the ledger each revision once it is synced, and keeps the values that revisions may refer to.
var bucket = feature{
	reaches: []string{
		"decision", "requires", "call", "loop", "parallel", "forEach", "terminal", "child", "grandchild", "machine as an agent", "hook", "condition",
		"timed edge", "onError edge", "call retried", "call cut off", "value read by reference", "write kept over an assign",
		"several steps undone", "unknown outcome undone", "compensation failed", "completed", "failed", "cancelled", "run left waiting",
		"inputs folded", "record copied", "value carried", "commits shared a sync",

		"error failed", "error timeout", "error invalid_output", "error no_transition", "error loop_exhausted", "error exchange_limit",
		"error visit_limit", "error budget", "error worker_lost", "error expression",
	},
	begin: func(m *mesh) {
		m.onNote(inmemory.Stored, topology.ValueStream(ns), func(n *inmemory.Note) { m.ledger.values[n.Subject] = n.Message })
		m.onNote(inmemory.Removed, topology.ValueStream(ns), func(n *inmemory.Note) {
			if m.ledger.values[n.Subject].Seq == n.Seq {
				delete(m.ledger.values, n.Subject)
			}
		})
		var last time.Time
		m.onNote(inmemory.Stored, topology.RunStream(ns), func(n *inmemory.Note) {
			if last.Equal(time.Now()) {
				m.reach("commits shared a sync")
			}
			last = time.Now()
			key := strings.TrimPrefix(n.Subject, topology.Record(ns, ""))
			for _, part := range stored.NewEntry(n.Seq, key, n.Header.Get(stored.HeadHeader), n.Data).Unloaded(nil)[1:] {
				m.ledger.values[topology.Record(ns, part.Key)] = streams.Message{Subject: topology.Record(ns, part.Key), Seq: n.Seq, Data: part.Data}
				m.reach("value carried")
			}
			switch {
			case strings.Contains(key, "."):
				m.ledger.values[n.Subject] = n.Message
			case n.Header.Get(stored.CopyHeader) != "":
				m.copied(key, n)
			default:
				m.commit(n)
			}
		})
	},
}

// copied holds that what is written again to keep it in the bucket is a run's newest revision.
func (m *mesh) copied(run string, n *inmemory.Note) {
	a := m.ledger.accounts[run]
	must(a != nil && !a.root().purged && reflect.DeepEqual(unpack(n.Data), a.record), intact, "a copy is not of the newest revision")
	m.reach("record copied")
	a.place = n.Seq
}

func (m *mesh) commit(n *inmemory.Note) {
	record := unpack(n.Data)
	m.trace.about = record.ID
	must(n.Subject == topology.Record(ns, record.ID), intact, "a record is under another's key")
	if record.Purging {
		m.ledger.marked(record, n.Seq)
		return
	}
	events, err := reducer.Events(record, m.ledger.loader(record))
	sound(err)
	m.logRevision(n, record, events)
	r := m.ledger.audit(n, record, events)
	// The head only says how far the clock may skip. If it is wrong, the run's timer is missed all the same.
	if head, headed := stored.ParseHead(n.Header.Get(stored.HeadHeader)); headed {
		r.due = head.Due
	}
	if !r.background() {
		m.moved = time.Now()
	}
	if m.chance(10) {
		packed, _ := stored.Unload(n.Data)
		m.checkAtRest(packed)
	}
	for _, hear := range m.on.revision {
		hear(r)
	}
	for i := range events {
		for _, hear := range m.on.event {
			hear(r, &events[i])
		}
	}
}

func unpack(packed []byte) *stored.Record {
	record := new(stored.Record)
	packed, _ = stored.Unload(packed)
	sound(codec.Unpack(packed, record))
	return record
}

func (l *ledger) loader(record *stored.Record) refs.Loader {
	tree := stored.TreeOf(record)
	return func(id string, part int) ([]byte, error) {
		rest := "." + id + "." + strconv.Itoa(part)
		for _, subject := range []string{topology.Record(ns, tree.PartKey(id, part)), topology.Value(ns, tree.Root+"="+tree.Life+rest), topology.Value(ns, tree.Root+"="+rest)} {
			if value, found := l.values[subject]; found {
				l.reach("value read by reference")
				return value.Data, nil
			}
		}
		panic(violation{intact, "run " + record.ID + " refers to a value that is not stored for its tree", "a missing value"})
	}
}

// checkAtRest holds that the tick by which a new leader recovers a run does not move it.
func (m *mesh) checkAtRest(packed []byte) {
	steps := engine.Engine{Env: reducer.Env{
		Lookup: func(name string, catalog uint64) (*compiled.Callee, error) {
			return m.program.catalogs[catalog-1].set.Callee(name), nil
		},
		Values: func(record *stored.Record) refs.Loader { return m.ledger.loader(record) },
		Lease:  m.lease,
	}}
	full := func(string, *stored.Ticket, stored.Arrival) (bool, error) { return false, nil }
	record := unpack(packed)
	run := engine.Loaded(record.ID, record, packed)
	ready, err := steps.Step(&run, engine.Moment{Now: m.clock(), Ask: full}, []engine.Input{{Message: reducer.Tick{}}})
	sound(err)
	must(ready.Packed == nil, intact, "a bare tick moves the run")
}
