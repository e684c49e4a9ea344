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
)

const (
	// silenceLimit is how long a server may take to start, or to answer a ping. It is generous since
	// npx may be installing the server, and a server with one thread answers no ping during a call.
	silenceLimit = 2 * time.Minute
	// keyMeta names the idempotency key in a request's _meta.
	keyMeta = "stagebell/key"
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
	// starts is in tasks.
	reach   func(ctx context.Context, tasks *sync.WaitGroup, lost func(error)) mcp.Transport
	hide    func(text string) string // takes the entry's own secrets out
	silence time.Duration

	mu      sync.Mutex
	current *session
	closed  bool
	tasks   sync.WaitGroup
}

// Tools lists all of the server's tools, as they were when the session began.
func (c *Client) Tools(ctx context.Context) ([]Tool, error) {
	s, err := c.session(ctx)
	if err != nil {
		return nil, c.clean(err)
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
		text, err = describe(result)
	}
	return text, c.clean(err)
}

// Close ends the session, and returns once the server's program has ended.
func (c *Client) Close() {
	c.mu.Lock()
	c.closed = true
	if c.current != nil {
		c.current.end(errClosed)
	}
	c.mu.Unlock()
	c.tasks.Wait()
}

// session returns a live session. Callers share one start, which none of them can cancel for the others.
func (c *Client) session(ctx context.Context) (*session, error) {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, errClosed
	}
	if c.current == nil || c.current.life.Err() != nil {
		c.current = c.start()
	}
	s := c.current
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

func (c *Client) clean(err error) error {
	if err != nil {
		if text := c.hide(err.Error()); text != err.Error() {
			return hiddenError{err, text}
		}
	}
	return err
}

// hiddenError is an error whose text has had secrets taken out.
type hiddenError struct {
	cause error
	text  string
}

func (e hiddenError) Error() string { return e.text }

func (e hiddenError) Unwrap() error { return e.cause }
