package gateway

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/bulk"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

const (
	previewedRuns = 10
	namedRefusals = 50
	bulkFor       = 20 * time.Second // well within what proxies wait
)

// bulkView is the question whether to retry or cancel all that a search finds, or the report on that.
type bulkView struct {
	Action string
	Search search // as it was typed
	Rows   []runRow
	// Children says that some of the runs may have parents.
	Children bool

	// The form carries these. With its search they name the same runs whenever it is sent.
	Since, Until, After  string
	AsOf                 uint64
	Count, Done, Refused int
	Steps                string

	Reported bool
	Refusals []bulkRefusal
	Stopped  string // why some runs are left
}

type bulkRefusal struct{ Run, Reason string }

// Rest counts the runs that have been neither acted on nor refused.
func (v *bulkView) Rest() int { return max(v.Count-v.Done-v.Refused, 0) }

// bulkOf also returns the search's filter, narrowed to the runs that the action takes.
func bulkOf(r *http.Request) (v *bulkView, f client.Filter, err error) {
	v = &bulkView{Action: r.PathValue("action")}
	v.Search, err = searchOf(r.URL.Path, r.URL.Query())
	switch f = v.Search.Filter; {
	case v.Action != "retry" && v.Action != "cancel":
		err = errNoPage
	case err != nil:
	case !v.Search.Narrow():
		err = protocol.Errorf(schemas.CodeInvalid, "give a filter: this would %s every run", v.Action)
	case v.Action == "retry":
		f, err = bulk.Retriable(f)
	default:
		f.Live, v.Children = true, !f.Roots
	}
	return v, f, err
}

func (v *bulkView) page() *page {
	return &page{template: "bulk", Title: v.Action + " runs", Tab: "runs", Body: v}
}

func (s *site) offerBulk(r *http.Request) (*page, error) {
	v, f, err := bulkOf(r)
	if err != nil {
		return nil, err
	}
	picked, err := bulk.Matching(r.Context(), s.c, f)
	if err != nil || picked.Count == 0 {
		return v.page(), err
	}
	f = picked.Filter
	v.Count, v.AsOf, v.Since, v.Until = picked.Count, f.AsOf, f.Since.UTC().Format(time.RFC3339Nano), f.Until.UTC().Format(time.RFC3339Nano)
	f.Limit, f.Details = previewedRuns, true
	runs, err := collect(s.c.List(r.Context(), f))
	v.Rows = rowsOf(runs)
	return v.page(), err
}

// carried reads what the form has carried, and returns the filter for the runs that are left.
func (v *bulkView) carried(r *http.Request, f client.Filter) (client.Filter, error) {
	v.Since, v.Until, v.After, v.Steps = r.PostFormValue("since"), r.PostFormValue("until"), r.PostFormValue("after"), r.PostFormValue("steps")
	for name, n := range map[string]*int{"count": &v.Count, "done": &v.Done, "refused": &v.Refused} {
		*n, _ = strconv.Atoi(r.PostFormValue(name)) // they are only shown
	}
	v.AsOf, _ = strconv.ParseUint(r.PostFormValue("asOf"), 10, 64) // 0 is refused
	var errSince, errUntil error
	f.Since, errSince = time.Parse(time.RFC3339Nano, v.Since)
	f.Until, errUntil = time.Parse(time.RFC3339Nano, v.Until)
	if v.AsOf == 0 || errSince != nil || errUntil != nil {
		return f, protocol.Errorf(schemas.CodeInvalid, "nothing was done: the form does not say which runs were counted")
	}
	f.AsOf, f.After, f.Oldest, f.Brief = v.AsOf, v.After, true, true
	return f, nil
}

// actInBulk is safe to send twice: a run that has been retried has changed since the question, and a cancel repeats itself.
func (s *site) actInBulk(r *http.Request) (*page, error) {
	r.Body = http.MaxBytesReader(nil, r.Body, 16<<10)
	v, f, err := bulkOf(r)
	if err == nil {
		f, err = v.carried(r, f)
	}
	if err != nil {
		return nil, err
	}
	beginning, stop := context.WithCancel(r.Context())
	defer stop()
	began := time.Now()
	acting, unknown := context.WithoutCancel(r.Context()), false // what has begun is seen through
	err = bulk.Selection{Runs: s.c.List(r.Context(), f)}.Each(beginning, func(j *bulk.Job) error {
		switch {
		case v.Action == "retry":
			return s.c.Retry(acting, client.Retry{Run: j.ID, Failed: j.Ended})
		case v.Steps == "leave":
			return s.c.CancelNoUndo(acting, j.ID)
		}
		return s.c.Cancel(acting, j.ID)
	}, func(j *bulk.Job, err error) {
		// From the first run whose outcome is not known, all are come to again.
		if unknown = unknown || schemas.CodeOf(err) == schemas.CodeUnavailable; !unknown {
			v.report(j.Summary, err)
		}
		if time.Since(began) > s.bulkFor {
			stop()
		}
	})
	if v.Reported = true; err != nil && beginning.Err() != nil && !unknown {
		v.Stopped = "There are more than one request can take."
	} else if err != nil {
		v.Stopped = err.Error()
	}
	return v.page(), nil
}

func (v *bulkView) report(run schemas.Summary, err error) {
	if v.After = protocol.CursorAfter(run); err == nil {
		v.Done++
		return
	}
	if v.Refused++; len(v.Refusals) < namedRefusals {
		v.Refusals = append(v.Refusals, bulkRefusal{run.ID, err.Error()})
	}
}
