package httpapi

import (
	"encoding/json"
	"net/http"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

func (d *Door) transcriptRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/v1/runs/{id}/transcript", name: "getTranscript",
		summary: "List what the models of a run and its descendants were sent and have said, with their tool calls.",
		needs:   topology.APITranscript, params: pageParams, reply: schemas.Page[transcript.Entry]{}, serve: d.transcript,
	}}
}

// transcript goes on through the service's pages until it has an entry, and no part of one.
func (d *Door) transcript(w http.ResponseWriter, r *http.Request, who service.Principal) (err error) {
	request := protocol.HistoryRequest{Run: r.PathValue("id")}
	if request.PageRequest, err = pageOf(r.URL.Query()); err != nil {
		return err
	}
	reply := schemas.Page[json.RawMessage]{Items: []json.RawMessage{}}
	for joiner := new(protocol.Joiner); ; request.Cursor = reply.Next {
		page, err := ask(d, r, who, topology.APITranscript, d.Service.Transcript, request)
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			entry := joiner.Add(item)
			if entry == nil {
				continue
			}
			if !json.Valid(entry) { // it has begun in the middle
				return invalid("the cursor is not one that a page gave")
			}
			reply.Items = append(reply.Items, entry)
		}
		reply.Next = page.Next
		if joiner.Open() {
			request.Limit = 1
		}
		if page.Next == "" || len(reply.Items) > 0 && !joiner.Open() {
			return web.Reply(w, http.StatusOK, reply)
		}
	}
}
