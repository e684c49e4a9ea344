package httpapi

import (
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// tallies remembers how far the histories of long runs have been added up, or each turn of a conversation would
// read all those before it.
type tallies struct{ *lru.Cache[string, tallied] }

// tallied is a history up to the page at a cursor. That page's first event tells if it is still the same history,
// which a purge or a restore may have changed.
type tallied struct {
	shown.Tally
	cursor string
	seq    int
	time   schemas.Time
}

func newTallies() tallies {
	cache, _ := lru.New[string, tallied](4096) // it fails only for no size
	return tallies{cache}
}

func (d *Door) stages(r *http.Request, who service.Principal, run string) ([]shown.Stage, error) {
	const events = 256
	return d.tallies.stages(run, func(cursor string) (*schemas.Page[schemas.Event], error) {
		return ask(d, r, who, topology.APIHistory, d.Service.History, protocol.HistoryRequest{Run: run, PageRequest: schemas.PageRequest{Cursor: cursor, Limit: events}})
	})
}

func (ts tallies) stages(run string, read func(cursor string) (*schemas.Page[schemas.Event], error)) ([]shown.Stage, error) {
	from, known := ts.Get(run)
	page, err := read(from.cursor)
	if known && err == nil && (len(page.Items) == 0 || page.Items[0].Seq != from.seq || page.Items[0].Time != from.time) {
		ts.Remove(run)
		from = tallied{}
		page, err = read("")
	}
	tally, cursor := from.Clone(), from.cursor
	for ; err == nil && page.Next != ""; page, err = read(cursor) {
		tally.Add(page.Items...)
		cursor = page.Next
	}
	if err != nil {
		return nil, err
	}
	if cursor != from.cursor && len(page.Items) > 0 {
		ts.Add(run, tallied{tally.Clone(), cursor, page.Items[0].Seq, page.Items[0].Time})
	}
	tally.Add(page.Items...)
	return tally.Stages(), nil
}
