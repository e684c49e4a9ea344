package mcpclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/secret"
)

const (
	maxTools   = 10_000
	strayBytes = 512
)

// errNotTaken means that a call is sure not to have run, so that a new session may be given it.
var errNotTaken = errors.New("the MCP server has forgotten the session")

// refusedInitialize ends a session with a server that is there, and may know only a later revision.
type refusedInitialize struct{ error }

func (e refusedInitialize) Unwrap() error { return e.error }

// session is one life of a server's program, or one HTTP session.
type session struct {
	life context.Context
	end  context.CancelCauseFunc

	ready chan struct{} // closed once peer and tools are set
	peer  *mcp.ClientSession
	tools []Tool

	waiting atomic.Int64 // calls under way
	used    atomic.Bool  // since the last probe

	mu    sync.Mutex
	stray *secret.Tail
}

func (c *Client) start(revision string) *session {
	s := &session{ready: make(chan struct{}), stray: slices.Concat(c.secrets, secret.Environment()).Tail(strayBytes)}
	s.life, s.end = context.WithCancelCause(context.Background())
	transport := c.reach(s.life, &c.tasks, s.end, s.noteStray)
	c.tasks.Go(func() {
		patience := s.expect(c.silence)
		err := s.connect(transport, revision)
		patience.Stop()
		if err != nil {
			s.end(err)
		} else {
			close(s.ready)
			c.tasks.Go(func() { s.end(cmp.Or(s.peer.Wait(), mcp.ErrConnectionClosed)) })
			s.watch(c.silence)
		}
		if s.peer != nil {
			_ = s.peer.Close()
		}
	})
	return s
}

func (s *session) noteStray(line []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = fmt.Fprintf(s.stray, "%s\n", line)
}

// expect ends the session unless the timer is stopped in time.
func (s *session) expect(limit time.Duration) *time.Timer {
	return time.AfterFunc(limit, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		silence := fmt.Errorf("it answered nothing for %v", limit)
		if printed := s.stray.String(); printed != "" { // it may be no MCP server, or be asking for a login
			silence = fmt.Errorf("%w, and printed: %s", silence, printed)
		}
		s.end(silence)
	})
}

func (s *session) connect(transport mcp.Transport, revision string) (err error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "stagebell", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	s.peer, err = client.Connect(s.life, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil && revision == lastWithInitialize {
		return refusedInitialize{err}
	} else if err != nil {
		return err
	}
	byName, listed := map[string]Tool{}, 0
	for t, err := range s.peer.Tools(s.life, nil) {
		if err != nil {
			return err
		}
		listed++
		if listed > maxTools {
			return fmt.Errorf("it lists more than %d tools", maxTools)
		}
		schema := map[string]any{"type": "object", "properties": map[string]any{}}
		given, _ := t.InputSchema.(map[string]any)
		maps.Copy(schema, given)
		parameters := json.RawMessage(exactJSON(schema))
		byName[t.Name] = Tool{t.Name, cmp.Or(t.Description, t.Title), parameters, t.Annotations != nil && t.Annotations.ReadOnlyHint}
	}
	// A steady order keeps the provider's prompt cache warm.
	s.tools = slices.SortedFunc(maps.Values(byName), func(a, b Tool) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// watch tells slow from hung, until the session ends. An idle server is left in peace.
func (s *session) watch(silence time.Duration) {
	ticker := time.NewTicker(silence / 8)
	defer ticker.Stop()
	for {
		select {
		case <-s.life.Done():
			return
		case <-ticker.C:
		}
		if s.used.Swap(false) || s.waiting.Load() > 0 {
			patience := s.expect(silence)
			s.probe()
			patience.Stop()
		}
	}
}

// probe returns at any answer, since a refusal is a sign of life too. An older server may not know ping, and
// die of it, while a newer one's list would come from the SDK's cache.
func (s *session) probe() {
	if s.peer.InitializeResult().ProtocolVersion > lastWithInitialize {
		_ = s.peer.Ping(s.life, nil)
	} else {
		_, _ = s.peer.ListTools(s.life, nil)
	}
}

func (s *session) call(ctx context.Context, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	s.used.Store(true)
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	var refused atomic.Bool
	calling, cancel := context.WithCancel(context.WithValue(ctx, refusedInContext{}, &refused))
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()

	// Writing to a server that does not read heeds no context.
	var result *mcp.CallToolResult
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = s.peer.CallTool(calling, params)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case refused.Load():
		s.end(err)
		return nil, errNotTaken
	case s.life.Err() != nil:
		return nil, fmt.Errorf("the MCP server was lost, so the call may or may not have taken effect: %w", context.Cause(s.life))
	}
	return nil, err
}
