package client

import (
	"context"
	"iter"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// History yields a run's own events, oldest first. Like every iterator here, it fetches a page at
// a time, and ends after yielding an error.
func (c *Client) History(ctx context.Context, run string) iter.Seq2[schemas.Event, error] {
	return func(yield func(schemas.Event, error) bool) { c.history(ctx, run, new(schemas.PageRequest))(yield) }
}

// history leaves in from the last page that it asked for.
func (c *Client) history(ctx context.Context, run string, from *schemas.PageRequest) iter.Seq2[schemas.Event, error] {
	if err := apicall.CheckRun(run); err != nil {
		return failed[schemas.Event](err)
	}
	return pages[schemas.Event](ctx, c, *from, func(page schemas.PageRequest) apicall.Request {
		*from = page
		return apicall.JSON(topology.APIHistory, protocol.HistoryRequest{Run: run, PageRequest: page})
	})
}

// Refused yields the inbox messages that could not be applied, newest first.
func (c *Client) Refused(ctx context.Context) iter.Seq2[schemas.Refusal, error] {
	return all[schemas.Refusal](ctx, c, topology.APIRefused)
}

// Workers yields each agent that has a queue or a worker.
func (c *Client) Workers(ctx context.Context) iter.Seq2[schemas.AgentStatus, error] {
	return all[schemas.AgentStatus](ctx, c, topology.APIWorkers)
}

// Definitions yields the newest revision of each machine and agent, by name.
func (c *Client) Definitions(ctx context.Context) iter.Seq2[schemas.Applied, error] {
	return all[schemas.Applied](ctx, c, topology.APIDefinitions)
}

func all[T any](ctx context.Context, c *Client, endpoint topology.Endpoint) iter.Seq2[T, error] {
	return pages[T](ctx, c, schemas.PageRequest{}, func(page schemas.PageRequest) apicall.Request { return apicall.JSON(endpoint, page) })
}

// pages yields from the first page on. That page's Limit, unless it is 0, bounds the whole.
func pages[T any](ctx context.Context, c *Client, first schemas.PageRequest, next func(schemas.PageRequest) apicall.Request) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for at := first; ; {
			page, err := apicall.Ask[schemas.Page[T]](ctx, c.send, next(at))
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
			at.Cursor = page.Next
			if at.Cursor == "" {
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
