// Package gateway is the page that `stagebell serve` offers: runs, machines, an inbox and workers. It reaches
// the mesh through package client and its coordinator's followers, loads nothing from elsewhere, and keeps no state of its own.
package gateway

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/web"
)

const (
	// DefaultAddress is where the page listens if nothing else does.
	DefaultAddress = "127.0.0.1:4280"
	// TokenVariable is the environment variable from which a command takes [Config.Token].
	TokenVariable  = "STAGEBELL_HTTP_TOKEN"
	minTokenLength = 16
)

// Config is optional in every part.
type Config struct {
	// Address is HOST:PORT. Empty is [DefaultAddress] or, if that is taken, any free port.
	Address string
	// Names are host names by which the page is reached, besides localhost and the one in Address.
	Names []string
	// Token, if it is set, is always asked for. Otherwise one is made up where one is needed.
	Token string
	// Ports is set by `stagebell serve`, and has /v1/, /hooks/ and the following of a run.
	Ports *web.Ports
	Log   zerolog.Logger
}

// Server is a listener with the page, and whatever else is mounted on it.
type Server struct {
	config   Config
	address  *net.TCPAddr
	http     *http.Server
	open     *http.ServeMux
	guarded  *http.ServeMux
	attached atomic.Pointer[guard]
}

// Listen starts to serve. Until [Server.Attach], all but the open handlers answer 503.
func Listen(config Config) (*Server, error) {
	config.Token = strings.TrimSpace(config.Token)
	if config.Token != "" && len(config.Token) < minTokenLength {
		return nil, fmt.Errorf("%s must have at least %d characters", TokenVariable, minTokenLength)
	}
	for _, name := range config.Names {
		if name == "" || strings.ContainsAny(name, ":/ *") {
			return nil, fmt.Errorf("%q is no host name: give one such as runs.example.com, with no scheme or port", name)
		}
	}
	listener, err := net.Listen("tcp", cmp.Or(config.Address, DefaultAddress))
	if err != nil && config.Address == "" {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, address: listener.Addr().(*net.TCPAddr), open: http.NewServeMux(), guarded: http.NewServeMux()}
	s.open.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if g := s.attached.Load(); g != nil {
			g.ServeHTTP(w, r)
		} else if web.IsAPI(r) {
			web.RefuseFor(w, r, web.ErrStarting)
		} else {
			http.Error(w, "Stagebell is starting.", http.StatusServiceUnavailable)
		}
	})
	if config.Ports != nil {
		s.open.HandleFunc("/hooks/", config.Ports.ServeHooks)
	}
	s.http = web.Serve(listener, s.open, config.Log)
	return s, nil
}

// Handle mounts a handler under the page's own rules for Host, Origin and token. A program gives the
// token as a bearer token.
func (s *Server) Handle(pattern string, handler http.Handler) { s.guarded.Handle(pattern, handler) }

// HandleOpen mounts a handler for anybody who can reach the port, such as a health probe. It must
// tell no secret and change nothing.
func (s *Server) HandleOpen(pattern string, handler http.Handler) { s.open.Handle(pattern, handler) }

// Attach puts the page on a mesh, once, and logs its URL. Credentials says that the mesh asks for some,
// which the page must not lend to others.
func (s *Server) Attach(c *client.Client, credentials bool) {
	(&site{c: c, ports: s.config.Ports, bulkFor: bulkFor}).mount(s.guarded)
	g := newGuard(s.config, s.address, s.guarded)
	url := s.url()
	if g.token == "" && (credentials || g.exposed) {
		g.token = rand.Text()
		url += "#token=" + g.token // a browser sends no fragment, so no proxy logs it
	}
	s.attached.Store(g)
	if !s.address.IP.IsLoopback() {
		s.config.Log.Warn().Msg("the web page listens beyond loopback without TLS: put a proxy with TLS in front of it")
	}
	s.config.Log.Info().Str("page", url).Msg("serving the web page")
}

// url is the page's, without a token.
func (s *Server) url() string {
	address := *s.address
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String() + "/"
}

// Close ends the listener and every connection.
func (s *Server) Close() error { return s.http.Close() }
