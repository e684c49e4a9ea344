package index

import (
	"context"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/schemas"
)

// Pin is all that decides which definitions a live run can still come to need.
type Pin struct {
	Machine, State string
	Catalog        uint64
}

// Pinned is the live runs that have one [Pin].
type Pinned struct {
	Runs int
	// Oldest has the first few of them, with their ids and starts.
	Oldest []schemas.Summary
}

// Pins sorts the live runs of the machines that pass a test, and names up to few of each kind.
func (x *Index) Pins(ctx context.Context, passes func(machine string) bool, few int) (map[Pin]Pinned, error) {
	pins := map[Pin]Pinned{}
	err := x.search(ctx, func(db *db) {
		stands, _ := db.allowed(&Query{Filter: schemas.Filter{Live: true}})
		for id, s := range stands {
			if !passes(s.Machine) {
				continue
			}
			db.each("select id, started, details from runs indexed by runs_by_stand where stand = ? order by started", func(row *sqlite.Stmt) {
				var details Details
				db.unpack(row, 2, &details)
				pin := Pin{s.Machine, s.State, details.Catalog}
				pinned := pins[pin]
				pinned.Runs++
				if len(pinned.Oldest) < few {
					pinned.Oldest = append(pinned.Oldest, schemas.Summary{ID: row.ColumnText(0), Started: schemas.Time(row.ColumnInt64(1))})
				}
				pins[pin] = pinned
			}, id)
		}
	})
	return pins, err
}

// LiveByCatalog counts a machine's live runs by the version of the catalog that they have. It reads none of them.
func (x *Index) LiveByCatalog(ctx context.Context, machine string) (map[uint64]int, error) {
	live := map[uint64]int{}
	return live, x.search(ctx, func(db *db) {
		db.each("select catalog, runs from pins where machine = ?", func(row *sqlite.Stmt) { live[uint64(row.ColumnInt64(0))] = row.ColumnInt(1) }, machine)
	})
}

func (b *batch) storePins() {
	for pin, runs := range b.pins {
		const add = "insert into pins values (?, ?, ?) on conflict do update set runs = runs + excluded.runs returning runs"
		if runs != 0 && b.number(add, pin.Machine, pin.Catalog, runs) == 0 {
			b.run("delete from pins where machine = ? and catalog = ?", pin.Machine, pin.Catalog)
		}
	}
}
