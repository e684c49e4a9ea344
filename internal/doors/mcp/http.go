package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/web"
)

const (
	// A user may have mostSessions, each of which may be idle for longestIdle.
	mostSessions = 1000
	longestIdle  = 24 * time.Hour
)

// Handler is /mcp.
func Handler(mesh *doors.Mesh, ports *web.Ports) http.Handler {
	var users sync.Map // of *handlers, so that a session is out of other users' reach
	return mesh.Guard(ports, func(c *doors.Caller, r *http.Request, body []byte) (http.Handler, error) {
		if r.URL.Path != "/mcp" && r.URL.Path != "/mcp/" {
			return http.HandlerFunc(web.NotFound), nil
		}
		own, known := users.Load(c.User())
		if !known {
			own, _ = users.LoadOrStore(c.User(), newHandlers(c))
		}
		handler := own.(*handlers).pick(r, body)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(&refuser{ResponseWriter: w, message: body}, r)
		}), nil
	})
}

// handlers are one user's. Only a client of an older revision needs a session, and only to be sent a form.
type handlers struct {
	current, older http.Handler
	sessions       *sdk.Server // nil if there are none
}

func newHandlers(c *doors.Caller) *handlers {
	serve := func(server *sdk.Server, stateless bool) http.Handler {
		return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
			Stateless: stateless, JSONResponse: stateless, SessionTimeout: longestIdle, PropagateRequestCancellation: true,
			DisableLocalhostProtection: true, MaxRequestBodyBytes: -1, // the port's guards have seen to both
		})
	}
	h := &handlers{current: serve(newServer(c), true)}
	h.older = h.current
	if c.Person() != nil {
		h.sessions = newServer(c)
		h.older = tellingHangUps(serve(h.sessions, false))
	}
	return h
}

func (h *handlers) pick(r *http.Request, body []byte) http.Handler {
	if r.Header.Get("MCP-Protocol-Version") >= newRevision {
		return h.current
	}
	if h.sessions != nil && r.Method == http.MethodPost && r.Header.Get("Mcp-Session-Id") == "" {
		var message struct{ Method string }
		if json.Unmarshal(body, &message) != nil || message.Method != "initialize" { // it begins no session
			return h.current
		}
		// Few clients end their sessions, so the oldest gives way. Its client is told to begin another.
		open := slices.Collect(h.sessions.Sessions())
		for _, oldest := range open[:max(0, len(open)-mostSessions+1)] {
			go oldest.Close() // it waits for the calls that are under way
		}
	}
	return h.older
}

// The SDK tells a session's call nothing of its request but the headers. So postHeader has a key to posts, which
// holds the context of each request that is under way.
const postHeader = "Stagebell-Post"

var posts sync.Map

func tellingHangUps(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := rand.Text()
		r.Header.Set(postHeader, key)
		posts.Store(key, r.Context())
		defer posts.Delete(key)
		next.ServeHTTP(w, r)
	})
}

// whileHeard ends a session's call with its request. No stream can be resumed, so its form would never be answered,
// and a session cannot be closed before its calls have ended.
func whileHeard(ctx context.Context, request *sdk.CallToolRequest) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if request.Extra == nil || request.Extra.Header.Get(postHeader) == "" {
		return ctx, cancel
	}
	if post, open := posts.Load(request.Extra.Header.Get(postHeader)); open {
		context.AfterFunc(post.(context.Context), cancel)
	} else {
		cancel()
	}
	return ctx, cancel
}
