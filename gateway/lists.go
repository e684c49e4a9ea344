package gateway

import (
	"context"
	"net/http"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const refusalsPerPage = 25

// tally is a number of runs, by status.
type tally struct{ All, Queued, Running, Waiting, Completed, Failed, Cancelled int }

func tallyOf(counts []schemas.Count) (t tally) {
	for _, c := range counts {
		t.add(c)
	}
	return t
}

func (t *tally) add(c schemas.Count) {
	t.All += c.Runs
	switch c.Status {
	case schemas.StatusQueued:
		t.Queued += c.Runs
	case schemas.StatusRunning:
		t.Running += c.Runs
	case schemas.StatusWaiting:
		t.Waiting += c.Runs
	case schemas.StatusCompleted:
		t.Completed += c.Runs
	case schemas.StatusFailed:
		t.Failed += c.Runs
	case schemas.StatusCancelled:
		t.Cancelled += c.Runs
	}
}

// Open counts the runs that have not ended.
func (t tally) Open() int { return t.Queued + t.Running + t.Waiting }

// Ended counts the others.
func (t tally) Ended() int { return t.All - t.Open() }

type statusCount struct {
	Status string
	Runs   int
}

// ByStatus is in the order in which pages show statuses.
func (t tally) ByStatus() []statusCount {
	return []statusCount{
		{"queued", t.Queued}, {"running", t.Running}, {"waiting", t.Waiting}, {"failed", t.Failed}, {"completed", t.Completed}, {"cancelled", t.Cancelled},
	}
}

func (s *site) refused(r *http.Request) (*page, error) {
	refusals, err := client.Ask[schemas.Page[schemas.Refusal]](r.Context(), s.c, topology.APIRefused, schemas.PageRequest{Limit: refusalsPerPage, Cursor: r.FormValue("after")})
	if err != nil {
		return nil, err
	}
	type message struct {
		schemas.Refusal
		Text string
	}
	var messages []message
	for _, refusal := range refusals.Items {
		messages = append(messages, message{refusal, preview(string(refusal.Body))})
	}
	return &page{template: "refused", Title: "Refused messages", Tab: "refused", Live: true, Body: struct {
		Messages []message
		Pager    pager
	}{messages, search{path: r.URL.Path}.pager(r.FormValue("after"), refusals.Next)}}, nil
}

// each reads something of every run at once. It leaves out those that have gone, or cannot be read, so
// that one bad run hides no other.
func each[T any](ctx context.Context, runs []schemas.Summary, read func(context.Context, string) (T, error)) ([]T, error) {
	type result struct {
		value T
		err   error
	}
	results := make([]chan result, len(runs))
	for i, run := range runs {
		results[i] = make(chan result, 1)
		go func() {
			value, err := read(ctx, run.ID)
			results[i] <- result{value, err}
		}()
	}
	var values []T
	for _, done := range results {
		if r := <-done; r.err == nil {
			values = append(values, r.value)
		} else if statusOf(r.err) >= http.StatusInternalServerError {
			return nil, r.err
		}
	}
	return values, nil
}
