package client

import (
	"context"
	"iter"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// History yields a run's own events, oldest first. Like every iterator here, it fetches a page at
// a time, and ends after yielding an error.
func (c *Client) History(ctx context.Context, run string) iter.Seq2[schemas.Event, error] {
	return func(yield func(schemas.Event, error) bool) { c.history(ctx, run, new(schemas.PageRequest))(yield) }
}

// history leaves in from the last page that it asked for.
func (c *Client) history(ctx context.Context, run string, from *schemas.PageRequest) iter.Seq2[schemas.Event, error] {
	if err := checkRun(run); err != nil {
		return failed[schemas.Event](err)
	}
	return pages[schemas.Event](ctx, c, subjects.APIHistory, *from, func(page schemas.PageRequest) any {
		*from = page
		return schemas.HistoryRequest{Run: run, PageRequest: page}
	})
}

// Filter narrows a listing. The zero Filter lets everything through.
type Filter struct {
	Machine string
	Status  schemas.Status
	State   string
	// Asking keeps the runs that a person may answer now, whatever else they wait for. A parent does not
	// ask for its child.
	Asking bool
	// After is the [schemas.Summary.Cursor] of the run that the listing follows.
	After string
	Limit int
}

func (f Filter) request(page schemas.PageRequest) any {
	return schemas.ListRequest{Filter: schemas.Filter{Machine: f.Machine, Status: f.Status, State: f.State, Asking: f.Asking}, PageRequest: page}
}

// List yields runs, child runs included, newest first.
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[schemas.Summary, error] {
	if filter.Machine != "" {
		if err := checkMachine(filter.Machine); err != nil {
			return failed[schemas.Summary](err)
		}
	}
	return pages[schemas.Summary](ctx, c, subjects.APIList, schemas.PageRequest{Limit: filter.Limit, Cursor: filter.After}, filter.request)
}

// Refused yields the inbox messages that could not be applied, newest first.
func (c *Client) Refused(ctx context.Context) iter.Seq2[schemas.Refusal, error] {
	return all[schemas.Refusal](ctx, c, subjects.APIRefused)
}

// Workers yields each agent that has a queue or a worker.
func (c *Client) Workers(ctx context.Context) iter.Seq2[schemas.AgentStatus, error] {
	return all[schemas.AgentStatus](ctx, c, subjects.APIWorkers)
}

// Definitions yields the newest revision of each machine and agent, by name.
func (c *Client) Definitions(ctx context.Context) iter.Seq2[schemas.Applied, error] {
	return all[schemas.Applied](ctx, c, subjects.APIDefinitions)
}

func all[T any](ctx context.Context, c *Client, endpoint subjects.Endpoint) iter.Seq2[T, error] {
	return pages[T](ctx, c, endpoint, schemas.PageRequest{}, func(page schemas.PageRequest) any { return page })
}

// pages yields from the first page on. That page's Limit, unless it is 0, bounds the whole.
func pages[T any](ctx context.Context, c *Client, endpoint subjects.Endpoint, first schemas.PageRequest, body func(schemas.PageRequest) any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for at := first; ; {
			page, err := ask[schemas.Page[T]](ctx, c, jsonRequest(endpoint, body(at)))
			if err != nil {
				failed[T](err)(yield)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) || at.Limit == 1 {
					return
				}
				at.Limit = max(at.Limit-1, 0)
			}
			if at.Cursor = page.Next; at.Cursor == "" {
				return
			}
		}
	}
}

func failed[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		yield(none, err)
	}
}
