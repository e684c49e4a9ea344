package httpapi

import (
	"context"
	"net/http"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

// pageBytes bounds the stored values of a page of events, unless its first has more.
const pageBytes = 8 << 20

func (d *Door) history(w http.ResponseWriter, r *http.Request, who service.Principal) (err error) {
	request := protocol.HistoryRequest{Run: r.PathValue("id")}
	if request.PageRequest, err = pageOf(r.URL.Query()); err != nil {
		return err
	}
	page, err := ask(d, r, who, topology.APIHistory, d.Service.History, request)
	if err != nil {
		return err
	}
	count, size := fitting(page.Items)
	if count < len(page.Items) { // only the service can give the cursor after them
		request.Limit = count
		if page, err = ask(d, r, who, topology.APIHistory, d.Service.History, request); err != nil {
			return err
		}
	}
	release, err := d.awaitRoom(r.Context(), size)
	if err != nil {
		return err
	}
	defer release()
	for i := range page.Items {
		if err := d.loadValues(r.Context(), &page.Items[i], d.loader(r, who, request.Run)); err != nil {
			return err
		}
	}
	return web.Reply(w, http.StatusOK, page)
}

// fitting returns how many events make a page, and the size of their stored values.
func fitting(events []schemas.Event) (count int, size int64) {
	for i, e := range events {
		more := size
		for _, value := range e.Stored {
			more += refs.Size(value)
		}
		if i > 0 && more > pageBytes {
			return i, size
		}
		size = more
	}
	return len(events), size
}

func (d *Door) loadValues(ctx context.Context, e *schemas.Event, load refs.Loader) (err error) {
	for field, value := range e.Stored {
		if e.Values == nil {
			e.Values = schemas.Fields{}
		}
		if e.Values[field], err = d.load(ctx, value, load); err != nil {
			return err
		}
	}
	e.Stored = nil
	return nil
}
