package index

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// batch is one transaction. It gathers its changes to the totals, and stores each once.
type batch struct {
	*db
	place   Place
	stands  map[Stand]int64
	totals  map[totalKey]*totalChange
	sums    map[sumKey]sum
	pins    map[Pin]int // by machine and catalog
	inputs  inputChanges
	removed bool              // some text of a run
	lot     []archive.Segment // whose entries are being taken
}

type totalKey struct {
	quarter schemas.Time
	stand   int64
	agent   string
}

type totalChange struct {
	runs       int
	entered    int64
	more, less schemas.Usage
}

const quarter = schemas.Time(15 * time.Minute / time.Microsecond) // which every time zone's days are made of

func (x *Index) apply(ctx context.Context, f func(*batch)) error {
	b := &batch{place: x.Place(), stands: map[Stand]int64{}, totals: map[totalKey]*totalChange{}, sums: map[sumKey]sum{}, pins: map[Pin]int{}}
	err := x.change(ctx, func(db *db) {
		b.db = db
		f(b)
		b.storeTotals()
		b.storeSums()
		b.storePins()
		b.storeInputs()
		b.run("update place set stream = ?, seq = ?, through = ?", b.place.Stream, b.place.Seq, b.place.Through)
		if b.removed {
			x.unscrubbed.Store(true)
		}
	})
	if err == nil {
		x.place.Store(new(b.place))
	}
	return err
}

// takeTree takes the entries of one root's id. A mark among them parts two lives.
func (b *batch) takeTree(root string, entries []stored.Entry) {
	for len(entries) > 0 {
		var mark *stored.Entry
		for i := range entries {
			if e := &entries[i]; e.Key == root && isMark(e) {
				mark = e
				break
			}
		}
		if mark == nil {
			b.takeLife(entries)
			return
		}
		b.takeLife(slices.DeleteFunc(slices.Clone(entries), func(e stored.Entry) bool { return e.Seq >= mark.Seq }))
		b.mark(mark)
		entries = slices.DeleteFunc(slices.Clone(entries), func(e stored.Entry) bool { return e.Seq <= mark.Seq })
	}
}

// isMark is true of a purge, and of a key that another program has deleted.
func isMark(e *stored.Entry) bool {
	if head, headed := stored.ParseHead(e.Head); headed {
		return head.Flags.Has(stored.Purging)
	}
	record, err := stored.Decode(e.Key, e.Data)
	return err == nil && (record == nil || record.Purging)
}

// takeLife takes runs in the order of their first entries, so that a child finds its ancestors.
func (b *batch) takeLife(entries []stored.Entry) {
	var runs [][]stored.Entry
	for len(entries) > 0 {
		first, n := &entries[0], 1
		for n < len(entries) && entries[n].Key == first.Key {
			n++
		}
		if first.IsRecord() {
			runs = append(runs, entries[:n])
		} else {
			for i := range n {
				b.takePart(&entries[i])
			}
		}
		entries = entries[n:]
	}
	slices.SortFunc(runs, func(a, b []stored.Entry) int { return cmp.Compare(a[0].Seq, b[0].Seq) })
	for _, revisions := range runs {
		b.takeRun(revisions)
	}
}

// takePart keeps a row for each time that a part was stored, so that each is erased.
func (b *batch) takePart(e *stored.Entry) {
	b.run("insert or ignore into parts values (?, ?, ?)", hash(e.Root()), hash(e.Key), e.Seq)
}

func hash(text string) int64 { return int64(xxhash.Sum64String(text)) }

// takeRun takes some revisions of one run, oldest first.
func (b *batch) takeRun(revisions []stored.Entry) {
	var record *stored.Record
	var newest *stored.Entry
	for i := len(revisions) - 1; i >= 0 && record == nil; i-- {
		newest = &revisions[i]
		record, _ = stored.Decode(newest.Key, codec.Without(newest.Data, "events", "path", "output", "calls")) // what cannot be read is not found
	}
	if record == nil {
		return
	}
	head, _ := stored.ParseHead(newest.Head)
	r, old := runOf(record, head), b.find(record.ID)
	if old != nil && old.Started != r.Started { // this index has missed the mark, which has been erased since
		b.forget(old)
		old = nil
	}
	r.born, r.Seq, r.stand = revisions[0].Seq, newest.Seq, b.stand(r.Stand)
	places := []uint64{r.born}
	if old != nil {
		places = b.thin(append(old.Places(), r.born))
	}
	for i := 1; i < len(revisions); i++ {
		if b.segmentOf(revisions[i].Seq) != b.segmentOf(revisions[i-1].Seq) {
			places = b.thin(append(places, revisions[i].Seq))
		}
	}
	r.setPlaces(places)
	r.noteChanges(old)
	r.Nested = r.Usage != nil && len(r.Indexed) > 0 && b.nested(r)
	failure := orNull(caseless(r.failure()))
	if old == nil {
		b.run("insert into runs values (?, ?, ?, ?, ?, ?, ?, ?, ?)", r.born, r.ID, r.Started, r.stand, orNull(r.Root), orNull(r.Thread),
			orNull(r.Expires), codec.Pack(&r.Details), failure)
		if text := searchable(&revisions[0], record); text != "" {
			b.inputs.added = append(b.inputs.added, input{Born: r.born, Text: text})
		}
	} else {
		r.born = old.born
		b.run("update runs set stand = ?, expires = ?, details = ?, error = ? where born = ?",
			r.stand, orNull(r.Expires), codec.Pack(&r.Details), failure, r.born)
	}
	b.move(old, r)
	if r.Kept {
		b.run("insert or replace into records values (?, ?)", r.born, newest.Data)
	}
	for i := range revisions {
		b.takeUploads(&revisions[i])
	}
}

func (b *batch) segmentOf(seq uint64) int {
	return slices.IndexFunc(b.lot, func(s archive.Segment) bool { return seq <= s.Last })
}

// thin keeps one place for each segment, now and then, since segments get merged.
func (b *batch) thin(places []uint64) []uint64 {
	if n := len(places); n < 64 || n%64 != 0 {
		return places
	}
	var last uint64
	return slices.DeleteFunc(places, func(seq uint64) bool {
		if seq <= last {
			return true
		}
		last = uint64(b.number("select last from segments where last >= ? order by last limit 1", seq))
		return false
	})
}

func (b *batch) takeUploads(e *stored.Entry) {
	if head, _ := stored.ParseHead(e.Head); !head.Flags.Has(stored.Took) {
		return
	}
	if record, _ := stored.Decode(e.Key, e.Data); record != nil {
		for _, id := range record.Took {
			b.run("insert or ignore into uploads values (?, ?, ?)", record.Root(), id, record.Life)
		}
	}
}

func (b *batch) stand(s Stand) int64 {
	id := b.stands[s]
	if id == 0 {
		id = b.number("insert into stands values (null, ?, ?, ?, ?, ?, ?, ?, 0, 0) on conflict do update set runs = runs returning id",
			s.Machine, s.State, s.Status, s.Asking, s.Child, s.Uncompensated, s.Held)
		b.stands[s] = id
	}
	return id
}

// move changes what hangs on a row from its old form to its new one. Either may be nil.
func (b *batch) move(old, r *Run) {
	b.moveFork(old, r)
	same := old != nil && r != nil && old.stand == r.stand && maps.Equal(old.Indexed, r.Indexed)
	if old != nil {
		b.count(old, -1)
		if old.Kept && (r == nil || !r.Kept) {
			b.run("delete from records where born = ?", old.born)
		}
		for name, v := range old.Indexed {
			if !same {
				b.run("delete from fields where name = ? and value = ? and at = ? and started = ? and born = ?", name, codec.Text(v), old.stand, old.Started, old.born)
			}
		}
	}
	if r != nil {
		b.count(r, 1)
		for name, v := range r.Indexed {
			if !same {
				b.run("insert or ignore into fields values (?, ?, ?, ?, ?)", name, codec.Text(v), r.stand, r.Started, r.born)
			}
		}
	}
}

func (b *batch) count(r *Run, sign int) {
	add := func(agent string, usage schemas.Usage) {
		key := totalKey{r.Started / quarter, r.stand, agent}
		c := b.totals[key]
		if c == nil {
			c = new(totalChange)
			b.totals[key] = c
		}
		c.runs, c.entered = c.runs+sign, c.entered+int64(sign)*int64(r.Entered/1000)
		if usage.IsZero() {
			return
		}
		if sign > 0 {
			c.more = c.more.Plus(usage)
		} else {
			c.less = c.less.Plus(usage)
		}
	}
	b.addToSums(r, int64(sign))
	if r.live() {
		b.pins[Pin{Machine: r.Machine, Catalog: r.Catalog}] += sign
	}
	add("", r.own())
	for agent, usage := range r.Spent {
		add(agent, usage)
	}
}

func (b *batch) storeTotals() {
	const where = " where quarter = ? and stand = ? and agent = ?"
	for key, c := range b.totals {
		runs, usage := c.runs, schemas.Usage{}
		b.each("select runs, usage from totals"+where, func(row *sqlite.Stmt) {
			runs += row.ColumnInt(0)
			b.unpack(row, 1, &usage)
		}, key.quarter, key.stand, key.agent)
		if runs == 0 {
			b.run("delete from totals"+where, key.quarter, key.stand, key.agent)
		} else {
			usage = usage.Plus(c.more).Beyond(c.less)
			b.run("insert or replace into totals values (?, ?, ?, ?, ?)", key.quarter, key.stand, key.agent, runs, codec.Pack(&usage))
		}
		if key.agent == "" && (c.runs != 0 || c.entered != 0) {
			b.run("update stands set runs = runs + ?, entered = entered + ? where id = ?", c.runs, c.entered, key.stand)
		}
	}
}
