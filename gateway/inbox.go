package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

const (
	questionsPerPage = 10 // runs
	// mostRuns bounds those of a page that has been open for long. The script has the same number.
	mostRuns = 50
)

type inboxView struct {
	Search           search
	Machines, Fields []string // to filter by
	Cards            []*answerForm
	Pager            pager
	Refusal          string // of the filter
}

func (s *site) inbox(r *http.Request) (*page, error) {
	ctx := r.Context()
	v := &inboxView{}
	p := &page{template: "inbox", Title: "Inbox", Tab: "inbox", Body: v}
	var asking []schemas.Summary
	var refusal error
	if v.Search, refusal = searchOf("/inbox", r.URL.Query()); refusal == nil {
		found := v.Search
		found.Filter.Asking, found.Filter.Oldest = true, found.Get("order") != "newest"
		asking, v.Pager, refusal = s.list(r, found, questionsPerPage)
	}
	switch p.Live = v.Search.quick(); {
	case refusal != nil && !refused(refusal):
		return nil, refusal
	case refusal != nil:
		v.Refusal, p.status, p.Live = refusal.Error(), statusOf(refusal), false
	case len(asking) == 0 && v.Pager.First != "": // the last page has been cleared
		return &page{redirect: v.Pager.First}, nil
	}
	counts, errCounts := collect(s.c.Census(ctx, client.Filter{Asking: true}))
	v.Machines = []string{v.Search.Get("machine")}
	for _, c := range counts {
		v.Machines = append(v.Machines, c.Machine)
	}
	fields, errFields := s.indexed(ctx, v.Search.Get("machine"))
	v.Machines, v.Fields = choices(v.Machines), fields
	return p, cmp.Or(errCounts, errFields, s.addCards(r, v, asking))
}

// addCards also has those that the browser shows and others have pushed off the page, so that only one that is no longer asked goes.
func (s *site) addCards(r *http.Request, v *inboxView, asking []schemas.Summary) error {
	has := cardsOf(r)
	for _, shown := range has {
		run, _, _ := strings.Cut(shown, ".")
		if !slices.ContainsFunc(asking, func(listed schemas.Summary) bool { return listed.ID == run }) {
			asking = append(asking, schemas.Summary{ID: run})
		}
	}
	runs, err := each(r.Context(), asking, s.c.Peek)
	if err != nil {
		return err
	}
	if v.Cards, err = s.definitions().allCards(r.Context(), runs, has); err != nil {
		return err
	}
	// An answer leads to the next card. After the last come those that have moved up, or else the first.
	here := v.Search.With("after", r.FormValue("after"))
	next := cmp.Or(v.Pager.Next, here)
	for _, f := range slices.Backward(v.Cards) {
		if f.Next = next; !f.Beyond {
			next = here + "#" + f.Topic
		}
	}
	return nil
}
