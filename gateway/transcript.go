package gateway

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
)

const entriesPerPage = 100

type transcriptView struct {
	*schemas.Run
	Calls []*conversation
	Later bool   // it is not the first page
	Next  string // the cursor of the one after it
}

// conversation is the part of one attempt that is on a page.
type conversation struct {
	Head    transcript.Entry // the attempt, or else the first entry that is here
	Entries []entry
}

// add shows a tool's arguments once, with its result, unless it has run with others than the model gave.
func (c *conversation) add(e entry) {
	for _, earlier := range c.Entries {
		for i, call := range earlier.Calls {
			if e.Type == transcript.KindTool && call.ID == e.ID && call.Arguments == e.Arguments {
				earlier.Calls[i].Arguments = ""
			}
		}
	}
	c.Entries = append(c.Entries, e)
}

type entry struct {
	transcript.Entry
	Cut bool
}

// Took is how long a request or a tool did.
func (e entry) Took() time.Duration { return time.Duration(*e.MS) * time.Millisecond }

// Long reports whether the entry's text is better folded away.
func (e entry) Long() bool { return len(e.Text) > 1500 }

func (s *site) transcript(r *http.Request) (*page, error) {
	run, err := s.c.Peek(r.Context(), r.PathValue("run"))
	if err != nil {
		return nil, err
	}
	request := protocol.HistoryRequest{Run: run.ID, Brief: true, PageRequest: schemas.PageRequest{Limit: entriesPerPage, Cursor: r.FormValue("after")}}
	items, err := client.Ask[schemas.Page[protocol.TranscriptItem]](r.Context(), s.c, topology.APITranscript, request)
	if err != nil {
		return nil, err
	}
	v := transcriptView{Run: run, Later: request.Cursor != "", Next: items.Next}
	for _, item := range items.Items {
		e := entry{Cut: item.Cut}
		if err := json.Unmarshal(item.Entry, &e.Entry); err != nil {
			return nil, err
		}
		if e.Type == transcript.KindAttempt || v.Calls == nil {
			v.Calls = append(v.Calls, &conversation{Head: e.Entry})
		}
		if call := v.Calls[len(v.Calls)-1]; e.Type != transcript.KindAttempt {
			call.add(e)
		}
	}
	return &page{template: "transcript", Title: "Transcript of " + run.ID, Tab: "runs", Live: !run.Status.Ended() && v.Next == "", Body: v}, nil
}
