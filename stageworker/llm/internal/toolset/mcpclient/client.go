// Package mcpclient keeps a session with one MCP server, and replaces it when the server dies or hangs.
package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/secret"
)

const (
	// silenceLimit is how long a server may take to start, or to show a sign of life. It is generous since
	// npx may be installing the server, and a server with one thread answers nothing during a call.
	silenceLimit = 2 * time.Minute
	// keyMeta names the idempotency key in a request's _meta.
	keyMeta = "stagebell/key"

	// Revisions of the protocol, to begin a session with.
	lastWithInitialize = "2025-11-25"
	newest             = "" // that the SDK has
)

var errClosed = errors.New("the agent's tools are closed")

// Tool is one of a server's tools.
type Tool struct {
	Name, Description string
	Parameters        json.RawMessage
	ReadOnly          bool
}

// Client is safe for concurrent use. It reaches its server only when it is first used.
type Client struct {
	// reach gives a transport that lasts until ctx ends. If the server ends first, it calls lost. What it
	// starts is in tasks. What the server says outside the protocol goes to stray.
	reach   func(ctx context.Context, tasks *sync.WaitGroup, lost func(error), stray func([]byte)) mcp.Transport
	secrets secret.Set // the entry's own
	tokens  secret.Set // those of them that not even a result may show
	silence time.Duration

	mu     sync.Mutex
	last   *session
	closed bool
	tasks  sync.WaitGroup
}

// Tools lists all of the server's tools, as they were when the session began.
func (c *Client) Tools(ctx context.Context) ([]Tool, error) {
	s, err := c.session(ctx)
	if err != nil {
		return nil, c.secrets.Error(err)
	}
	return s.tools, nil
}

// Call runs a tool and returns its result as text. A call that may have reached the server is never sent again.
func (c *Client) Call(ctx context.Context, name string, arguments json.RawMessage, key string) (text string, err error) {
	var result *mcp.CallToolResult
	for range 2 {
		var s *session
		if s, err = c.session(ctx); err != nil {
			break
		}
		result, err = s.call(ctx, &mcp.CallToolParams{Meta: mcp.Meta{keyMeta: key}, Name: name, Arguments: arguments})
		if !errors.Is(err, errNotTaken) {
			break
		}
	}
	if err == nil {
		text, err = describe(ctx, result)
	}
	return c.tokens.MaskValues(text), c.secrets.Error(err)
}

// Close ends the session, and returns once the server's program has ended.
func (c *Client) Close() {
	c.mu.Lock()
	c.closed = true
	if c.last != nil {
		c.last.end(errClosed)
	}
	c.mu.Unlock()
	c.tasks.Wait()
}

// session returns a live session. It begins with initialize, which nearly every server knows, while older ones
// exit or stay silent on anything else. Only a server that refuses it is asked in the way of the newest revision.
func (c *Client) session(ctx context.Context) (*session, error) {
	s, err := c.current(ctx)
	if errors.As(err, new(refusedInitialize)) {
		return c.current(ctx)
	}
	return s, err
}

// current lets callers share one start, which none of them can cancel for the others.
func (c *Client) current(ctx context.Context) (*session, error) {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, errClosed
	}
	switch {
	case c.last != nil && errors.As(context.Cause(c.last.life), new(refusedInitialize)):
		c.last = c.start(newest)
	case c.last == nil || c.last.life.Err() != nil:
		c.last = c.start(lastWithInitialize)
	}
	s := c.last
	c.mu.Unlock()
	select {
	case <-s.ready:
		return s, nil
	case <-s.life.Done():
		return nil, fmt.Errorf("the MCP server is not available: %w", context.Cause(s.life))
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
