package sim

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// heir is a new mesh that a backup is restored into. A ledger cannot go back in time, so the heir is held to that of
// the old mesh as it stood at the cut: the last revision that the backup has.
type heir struct {
	*mesh
	old    *ledger
	backup *backup
	cut    uint64
	// kept has the runs of the cut, once a restore has ended, and records the newest that the heir has of any.
	kept    map[string]heirloom
	records map[string]*stored.Record
	purged  []*account
}

// heirloom is a run with its last revision up to the cut.
type heirloom struct {
	*account
	last milestone
}

func (m *mesh) restore(b *backup) {
	h := &heir{mesh: newMesh(m.program, m.Uint64(), m.tally, m.trace), old: &m.ledger, backup: b, records: map[string]*stored.Record{}}
	defer h.stop()
	h.serial, h.lease = m.serial, m.lease
	h.net.MoveClock(m.clock().Sub(h.clock()))
	h.logf("", "a new mesh is made, to restore into")
	h.furnish()
	h.load()
	h.goOn()
}

// furnish gives the heir a coordinator or two, and at times a past.
func (h *heir) furnish() {
	if h.program.catalogs[0].charts[ticker] != nil || h.chance(50) {
		h.found(nil)
	} else {
		h.reach("restore after other definitions")
		h.found(h.program.catalogs[1].set.Sources)
		if h.chance(50) {
			h.reach("restore into a mesh that was used")
			h.use()
		}
	}
	if h.chance(30) {
		h.startCoordinator(nil, nil)
	}
}

// use has a run come and go.
func (h *heir) use() {
	const run = "earlier"
	for _, step := range []struct {
		endpoint topology.Endpoint
		request  any
	}{
		{topology.APIStart, &protocol.StartRequest{Machine: preset, ID: run}},
		{topology.APICancel, &protocol.RunRequest{Run: run}},
		{topology.APIWait, &protocol.RunRequest{Run: run}},
		{topology.APIPurge, &protocol.PurgeRequest{Run: run}},
	} {
		h.ask(run, step.endpoint, step.request, sound)
		h.finishErrands()
	}
}

// load restores until that succeeds.
func (h *heir) load() {
	var restorer *inmemory.Conn
	earlier := map[*inmemory.Conn]bool{} // restores, whose writes may come late
	var loading bool                     // a restore that gives up before that hands the seat back too
	h.storm.leader, h.storm.Faults = pick(h.dice, 0, 10, 30), inmemory.Faults{Unknown: pick(h.dice, 0, 0, 3), Slow: pick(h.dice, 0, 3)}
	h.net.SetFaults(h.storm.Faults)
	h.on.note = append(h.on.note, func(n *inmemory.Note) {
		switch {
		case n.Kind != inmemory.Stored || h.kept != nil:
		case n.Conn != restorer:
			must(n.Stream != topology.RunStream(ns) || earlier[n.Conn], restorable, "a run moves before its restore has ended")
		case n.Stream == topology.CatalogStream(ns) && !loading:
			loading = true
		case loading && n.Subject == topology.Meta(ns, "leader") && !bytes.Contains(n.Data, []byte("restoring")):
			h.takeCut()
		case !crashed(restorer) && h.fault(h.storm.leader, "restore killed"):
			restorer.Crash()
		}
	})
	h.onNote(inmemory.Stored, topology.RunStream(ns), h.follow)
	for tries := 0; h.kept == nil; tries++ {
		must(!h.calmed() || tries < 5, restorable, "a restore fails though nothing goes wrong")
		if tries == 3 {
			h.calm()
		}
		earlier[restorer] = restorer != nil
		restorer = h.net.Connect(h.name("restore"))
		h.command(restorer, func(ctx context.Context, conn *inmemory.Conn) error {
			return coordinator.RestoreOn(ctx, conn, coordinator.Config{}, opener(conn.Streams(ns)), bytes.NewReader(h.backup.file))
		}, func(err error) {
			must(err != nil || h.kept != nil, restorable, "a restore succeeds, and leaves the mesh suspended")
		})
		h.finishErrands()
		h.pass(h.net.Late())
	}
	h.calm()
	h.reach("restore")
}

// takeCut finds the cut in what has been restored. That must be all that the old mesh kept up to there, and no more.
func (h *heir) takeCut() {
	type version struct {
		id, life string
		seq      int
	}
	has, inBucket := map[version]bool{}, map[string]bool{}
	entries := h.entries()
	for i := range entries {
		if e := &entries[i]; e.IsRecord() {
			record := unpack(e.Data)
			h.trace.about = record.ID
			has[version{record.ID, record.Life, record.Seq}] = true
			h.cut = max(h.cut, h.old.placeOf(record))
		}
	}
	for _, message := range h.net.Copy(topology.RunStream(ns)).Messages() {
		inBucket[entryOf(&message).Key] = true
	}
	h.logf("", "the restore has ended. The backup was taken from %d to %d, and is cut at %d", h.backup.least, h.backup.most, h.cut)
	must(h.cut <= h.backup.most, restorable, "the backup has a revision from after its end")
	h.cut, h.kept = max(h.cut, h.backup.least), map[string]heirloom{}
	for _, a := range h.old.order { // a tree that was erased before it was read has left no trace of its purge
		if a.marked != 0 && a.marked <= h.backup.most && a.past[0].place <= h.cut && !slices.ContainsFunc(entries, a.owns) {
			h.cut = max(h.cut, a.marked)
		}
	}
	for _, a := range h.old.order {
		h.trace.about = a.id
		past := slices.DeleteFunc(slices.Clone(a.past), func(p milestone) bool { return p.place > h.cut })
		switch marked := a.root().marked; {
		case len(past) == 0:
		case marked != 0 && marked <= h.cut:
			h.reach("purged run left out of a restore")
			h.purged = append(h.purged, a)
			if !a.erased.IsZero() && a.erased.Before(h.backup.began) {
				must(!slices.ContainsFunc(entries, a.owns), erased, "a later backup has %s", short(a.id))
			}
		default:
			for _, p := range past {
				must(has[version{a.id, p.Life, p.Seq}], restorable, "revision %d of %s is not restored", p.place, short(a.id))
			}
			last := past[len(past)-1]
			must(last.Status.Ended() || inBucket[a.id], restorable, "%s is at work, and is restored to the archive alone", short(a.id))
			h.kept[a.id], h.records[a.id] = heirloom{a, last}, last.Record
			if !last.Status.Ended() {
				h.reach("run restored at work")
			} else if !inBucket[a.id] {
				h.reach("run restored from the archive")
			}
		}
	}
}

// placeOf returns where a record, which may since have been pinned to other definitions, was first stored.
func (l *ledger) placeOf(record *stored.Record) uint64 {
	for _, a := range l.lives[record.ID] {
		if a.record.Life == record.Life && record.Purging {
			return a.marked
		}
		for _, p := range a.past {
			same := *p.Record
			same.Catalog = record.Catalog
			if reflect.DeepEqual(&same, record) {
				return p.place
			}
		}
	}
	must(false, restorable, "a record is restored that was never stored")
	return 0
}

// follow holds each of the heir's own revisions to the one before.
func (h *heir) follow(n *inmemory.Note) {
	e := entryOf(&n.Message)
	if h.kept == nil || !e.IsRecord() || n.Header.Get(stored.CopyHeader) != "" {
		return
	}
	record, before := unpack(n.Data), h.records[e.Key]
	h.trace.about, h.records[e.Key] = e.Key, record
	h.logf(e.Key, "%s commits %d: %s of %s%s", n.Conn.Name, n.Seq, short(e.Key), record.Machine, story{record: record})
	switch {
	case record.Purging:
		must(record.Expired, gone, "a run is purged that nobody wants gone")
	case before == nil:
		must(record.Parent != nil || record.Machine == ticker, once, "a run begins that nobody has started")
	case before.Purging:
		must(record.Life != before.Life, gone, "a purged run is back")
	default:
		must(record.Life == before.Life && record.Seq == before.Seq+record.Events.Count, restorable, "%s does not go on from where it was", short(e.Key))
	}
}

// expired reports whether retention has taken a run's tree since the restore.
func (h *heir) expired(run heirloom) bool {
	root := h.records[run.root().id]
	return root.Purging || root.Life != run.last.Life
}

// goOn has workers finish what was open, and then looks at the runs as a user does.
func (h *heir) goOn() {
	h.startWorker()
	for _, id := range slices.Sorted(maps.Keys(h.kept)) {
		if run := h.kept[id]; run.start != nil && run.start.ID != "" && run.chart.retention == 0 && run.last.Catalog == run.record.Catalog && h.chance(30) {
			h.reach("start repeated after a restore")
			h.ask(id, topology.APIStart, &run.start.StartRequest, sound)
		}
	}
	h.answerQuestions()
	h.finishErrands()
	h.await(h.checkQuiet)
	for _, id := range slices.Sorted(maps.Keys(h.kept)) {
		run, had := h.kept[id], h.records[id].Seq
		h.history(id, func(events []schemas.Event, err error) {
			if !h.expired(run) {
				must(err == nil && len(events) >= had, restorable, "the history of %s has %d events, and should have %d: %v", short(id), len(events), had, err)
				run.checkEvents(events[:run.last.Seq], restorable)
			}
		})
	}
	everything := func(page schemas.PageRequest) any { return &protocol.ListRequest{PageRequest: page} }
	pages(h.mesh, "", topology.APIList, everything, func(rows []schemas.Summary, err error) {
		sound(err)
		for _, row := range rows {
			h.trace.about = row.ID
			must(h.records[row.ID] != nil, gone, "%s is listed, and was not kept", short(row.ID))
		}
		for id, run := range h.kept {
			h.trace.about = id
			must(h.expired(run) || slices.ContainsFunc(rows, func(row schemas.Summary) bool { return row.ID == id }), listed, "%s is not listed", short(id))
		}
	})
	if h.purged != nil {
		h.ask("", topology.APIPurge, &protocol.PurgeRequest{Wait: true}, func(err error) {
			sound(err)
			h.checkErased(h.purged)
		})
	}
	h.finishErrands()
}

// checkQuiet holds once no call is out but to a child that is at work.
func (h *heir) checkQuiet() {
	for id, record := range h.records {
		h.trace.about = id
		if record.Status.Ended() || record.Machine == ticker {
			continue
		}
		for _, c := range record.Calls {
			must(c.Child || c.N == 0, ends, "%s waits for %s, which nobody works on", short(id), c.Callee)
		}
		for _, c := range reducer.Children(record) {
			child := h.records[c.ID]
			must(child != nil && !child.Status.Ended(), ends, "%s waits for %s, which is not at work", short(id), short(c.ID))
		}
	}
}

func (h *heir) startWorker() {
	conn := h.net.Connect(h.name("worker"))
	w := stageworker.NewOn(conn, stageworker.Config{})
	for _, agent := range h.program.agents {
		w.Handle(agent, h.handle)
	}
	h.processes.Go(func() { _ = w.Run(context.Background()) }) // it ends with its connection
}

func (h *heir) handle(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
	input, err := call.Input()
	h.post(func() { h.checkCall(&call.Summon, input, err) })
	result := stageworker.Result{Output: "true", Set: map[string]any{}, Structured: true}
	for _, q := range call.Requires {
		result.Set[q.Name] = "a"
	}
	return result, err
}

// checkCall holds that a call from before the cut was still open there, and is the same call.
func (h *heir) checkCall(s *schemas.Summon, input string, err error) {
	h.trace.about = s.Run
	h.logf(s.Run, "a worker begins %s #%s of %s", s.Agent, number(s.Token), short(s.Run))
	run, kept := h.kept[s.Run]
	if !kept {
		return
	}
	if t := run.attempts[s.Token]; t != nil && t.openedAt <= h.cut {
		h.reach("call made after a restore")
		must(t.closedAt == 0 || t.closedAt > h.cut, noRedo, "a call to %s that had finished is made again", s.Agent)
		must(t.call.index < 0 || cmp.Or(h.old.keys[t.call.name], s.Key) == s.Key, sameKey, "%s has another key", t.call.name)
		must(err == nil && cmp.Or(t.call.input, input) == input, sameKey, "%s is given %.40q for %.40q: %v", s.Agent, input, t.call.input, err)
	}
}
