package sim

import (
	"bytes"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
)

// shelf is the ledger's account of where the bucket's entries are.
type shelf struct {
	entries map[uint64][]*entry // but for copies. A revision comes before the values that it carries.
	// The bucket has the sequences after trimmed and up to last, and the archive those up to through.
	trimmed, through, last uint64
	segments               []archive.Segment // that no other has replaced
}

type entry struct {
	stored.Entry
	erased bool
}

func entryOf(m *streams.Message) stored.Entry {
	return stored.NewEntry(m.Seq, strings.TrimPrefix(m.Subject, topology.Record(ns, "")), m.Header.Get(stored.HeadHeader), m.Data)
}

func segmentEntries(m *streams.Message) []stored.Entry {
	entries, err := archive.Decode(m.Data)
	sound(err)
	return entries
}

// entries returns all that the bucket and the archive have.
func (m *mesh) entries() (all []stored.Entry) {
	for _, message := range m.net.Copy(topology.RunStream(ns)).Messages() {
		all = entryOf(&message).Unloaded(all)
	}
	for _, message := range m.net.Copy(topology.ArchiveStream(ns)).Messages() {
		all = append(all, segmentEntries(&message)...)
	}
	return all
}

// archiving holds each segment and each trim to what the bucket has stored, and strikes the leader in the midst of both.
var archiving = feature{
	reaches: []string{
		"segment added", "segments merged", "segment erased from", "segment deleted", "segment by a rival leader", "bucket trimmed", "value copied",
		"ended run left the bucket",
		"leader crashed before a segment", "leader crashed after a segment", "leader crashed as it trimmed", "leader crashed as it erased",
	},
	begin: func(m *mesh) {
		l := &m.ledger
		newest := map[string]uint64{} // by key
		m.onNote(inmemory.Stored, topology.RunStream(ns), func(n *inmemory.Note) {
			e := entryOf(&n.Message)
			l.shelf.last = n.Seq
			var parts []*entry
			for _, part := range e.Unloaded(nil) {
				newest[part.Key], parts = n.Seq, append(parts, &entry{Entry: part})
			}
			switch {
			case n.Header.Get(stored.CopyHeader) == "":
				l.shelf.entries[n.Seq] = parts
			case !e.IsRecord():
				m.reach("value copied")
			case l.accounts[e.Key].ended: // too rare for the quick set
				m.reach("ended child kept for its parent")
			}
		})
		m.onNote(inmemory.Removed, topology.RunStream(ns), func(n *inmemory.Note) {
			e := entryOf(&n.Message)
			if n.Seq > l.shelf.trimmed+1 || n.Seq > l.shelf.through {
				must(false, shelved, "entry %d is trimmed, and the archive ends at %d", n.Seq, l.shelf.through)
			}
			l.shelf.trimmed = n.Seq
			for _, part := range e.Unloaded(nil) {
				if newest[part.Key] == n.Seq {
					m.left(&part)
				}
			}
			if n.Seq%16 == 0 {
				m.logf("", "the bucket is trimmed past %d", n.Seq)
				m.reach("bucket trimmed")
				m.crashLeader(4*m.storm.leader, "leader crashed as it trimmed")
			}
		})
		m.onNote(inmemory.Sent, topology.ArchiveStream(ns), func(*inmemory.Note) { m.crashLeader(m.storm.leader/2, "leader crashed before a segment") })
		m.onNote(inmemory.Stored, topology.ArchiveStream(ns), m.shelve)
		m.onNote(inmemory.Removed, topology.ArchiveStream(ns), func(n *inmemory.Note) {
			m.reach("segment deleted")
			must(!slices.ContainsFunc(l.shelf.segments, func(s archive.Segment) bool { return s.Seq == n.Seq }), shelved, "segment %d is deleted, and none has replaced it", n.Seq)
		})
	},
}

func (m *mesh) crashLeader(permille int, name string) {
	if p := m.coordinators[m.leader]; p != nil && !p.stopped && m.fault(permille, name) {
		m.end(p, true)
	}
}

// left follows a key that is no longer in the bucket.
func (m *mesh) left(e *stored.Entry) {
	m.trace.about = e.Root()
	if !e.IsRecord() {
		root := m.ledger.accounts[e.Root()]
		must(root == nil || !root.owns(*e) || root.ended || root.revived || root.past[0].place > e.Seq+streams.MaxWrites, shelved, "%s leaves the bucket, and its tree is at work", e.Key)
		return
	}
	a := m.ledger.accounts[e.Key]
	m.logf(a.id, "%s leaves the bucket", short(a.id))
	must(a.ended, shelved, "%s leaves the bucket while it is at work", short(a.id))
	if a.root().purged {
		return
	}
	m.reach("ended run left the bucket")
	for _, hear := range m.on.archived {
		hear(a)
	}
}

// shelve takes a segment. It has each entry of its span as that was stored, but for those of purged trees.
func (m *mesh) shelve(n *inmemory.Note) {
	s := &m.ledger.shelf
	span, _ := archive.SpanOf(&n.Message)
	m.logf("", "%s stores segment %d, of %s", n.Conn.Name, n.Seq, span)
	current, replaced := archive.Current(append(s.segments, archive.Segment{Span: span, Seq: n.Seq}))
	if replaced == nil {
		must(span.First == s.through+1 && span.Last <= s.last, shelved, "a segment has %s, the archive ends at %d, and the bucket at %d", span, s.through, s.last)
	} else {
		must(span == archive.Span{First: replaced[0].First, Last: replaced[len(replaced)-1].Last}, shelved, "a segment has %s, which is part of another's span", span)
	}
	s.segments, s.through = current, max(s.through, span.Last)

	has := map[*entry]bool{}
	for _, got := range segmentEntries(&n.Message) {
		i := slices.IndexFunc(s.entries[got.Seq], func(e *entry) bool { return e.Key == got.Key })
		must(i >= 0, shelved, "entry %d of a segment is not the bucket's", got.Seq)
		want := s.entries[got.Seq][i]
		must(!has[want] && want.Head == got.Head && bytes.Equal(want.Data, got.Data), shelved, "entry %d of a segment is not the bucket's", got.Seq)
		must(!want.erased, gone, "entry %d is back in the archive", got.Seq)
		has[want] = true
	}
	var dropped []*entry
	for seq := span.First; seq <= span.Last; seq++ {
		for _, e := range s.entries[seq] {
			if !has[e] && !e.erased {
				e.erased, dropped = true, append(dropped, e)
			}
		}
	}
	for _, e := range dropped {
		m.ledger.checkDropped(e)
	}

	if n.Conn != m.leader {
		m.reach("segment by a rival leader")
	}
	switch {
	case replaced == nil:
		m.reach("segment added")
		m.crashLeader(m.storm.leader/2, "leader crashed after a segment")
	case dropped == nil:
		m.reach("segments merged")
		m.crashLeader(4*m.storm.leader, "leader crashed after a segment")
	default:
		m.reach("segment erased from")
		m.crashLeader(4*m.storm.leader, "leader crashed as it erased")
	}
}

// checkDropped holds that only a purged tree's entry is erased, and its mark last: else an index that is built anew has the tree.
func (l *ledger) checkDropped(e *entry) {
	l.mesh.trace.about = e.Root()
	lives := l.lives[e.Root()]
	i := slices.IndexFunc(lives, func(a *account) bool { return a.marked >= e.Seq })
	must(i >= 0, shelved, "the archive loses entry %d, %s, which is not purged", e.Seq, e.Key)
	if lives[i].marked != e.Seq {
		return
	}
	for _, others := range l.shelf.entries {
		for _, other := range others {
			must(other.erased || other.Seq > e.Seq || other.Root() != e.Key, gone, "the mark of %s is erased before entry %d", e.Key, other.Seq)
		}
	}
}
