// Package web is what the doors on serve's HTTP ports share: where they are mounted, how a body is read, and how
// a request is refused.
package web

import (
	"context"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/schemas"
)

// Ports joins the listeners of a process, which come first, to the doors of its coordinator.
type Ports struct {
	// Tokens, unless it is nil, knows the users' tokens.
	Tokens *access.Tokens
	// Offer names what a submitter's token may start, and all that the doors for models have.
	Offer []string
	// Public says that there is a port for strangers. Origins are the sites that may read /watch/ there.
	Public  bool
	Origins []string
	// MCP is /mcp and A2A is /a2a/, behind the same guards as the API. They are set before those let anything through.
	MCP, A2A http.Handler

	doors atomic.Pointer[Doors]
}

// Doors are a coordinator's handlers. Each refuses what it does not know with a [Problem].
type Doors struct {
	// API is /v1/ on the main port, behind the page's guards for Host and Origin.
	API http.Handler
	// Hooks is /hooks/ on both ports, behind no guard.
	Hooks http.Handler
	// Watch is /watch/ on the public port.
	Watch http.Handler
	// Follow is for the page: see [Ports.Follow].
	Follow func(ctx context.Context, run string, to Follower)
}

// Open puts doors on the ports. Before that, and after it is given nil, they reply 503.
func (p *Ports) Open(doors *Doors) { p.doors.Store(doors) }

// IsAPI reports whether a request is for [Ports.ServeAPI].
func IsAPI(r *http.Request) bool { return under(r, "/v1/") || under(r, "/mcp/") || under(r, "/a2a/") }

func under(r *http.Request, folder string) bool { return strings.HasPrefix(r.URL.Path+"/", folder) }

type ownerKey struct{}

// ServeAPI takes a request that has passed the page's guards. Owner says that it may open the page.
func (p *Ports) ServeAPI(w http.ResponseWriter, r *http.Request, owner bool) {
	if owner {
		r = r.WithContext(context.WithValue(r.Context(), ownerKey{}, true))
	}
	p.serve(w, r, func(d *Doors) http.Handler {
		switch {
		case p.MCP != nil && under(r, "/mcp/"):
			return p.MCP
		case p.A2A != nil && under(r, "/a2a/"):
			return p.A2A
		}
		return d.API
	})
}

// fromOwner reports whether a request may open the page, and so do everything.
func fromOwner(r *http.Request) bool { return r.Context().Value(ownerKey{}) != nil }

// ServeHooks takes a request for /hooks/.
func (p *Ports) ServeHooks(w http.ResponseWriter, r *http.Request) {
	p.serve(w, r, func(d *Doors) http.Handler { return d.Hooks })
}

// ServePublic is all of the public port.
func (p *Ports) ServePublic(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasPrefix(r.URL.Path, "/hooks/"):
		p.ServeHooks(w, r)
	case strings.HasPrefix(r.URL.Path, "/watch/"):
		w.Header().Set("Vary", "Origin")
		if origin := r.Header.Get("Origin"); slices.Contains(p.Origins, origin) { // also while the doors are shut
			w.Header().Set("Access-Control-Allow-Origin", origin)
		}
		p.serve(w, r, func(d *Doors) http.Handler { return d.Watch })
	default:
		NotFound(w, r)
	}
}

// ErrStarting is the reply until the doors are open.
var ErrStarting = &schemas.APIError{Code: schemas.CodeUnavailable, Message: "the coordinator is starting or stopping"}

func (p *Ports) serve(w http.ResponseWriter, r *http.Request, door func(*Doors) http.Handler) {
	if doors := p.doors.Load(); doors != nil {
		door(doors).ServeHTTP(w, r)
	} else {
		RefuseFor(w, r, ErrStarting)
	}
}

// Serve answers on a listener until the server is closed. No request's body can stall it: see [Patience].
func Serve(listener net.Listener, handler http.Handler, errors zerolog.Logger) *http.Server {
	s := &http.Server{
		Handler: paced(handler), ReadHeaderTimeout: Patience, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: log.New(errors, "", 0),
	}
	go s.Serve(listener) //nolint:errcheck // it ends with Close
	return s
}
