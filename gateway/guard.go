package gateway

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/web"
)

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

var headers = http.Header{
	"Content-Security-Policy": {policy}, "X-Content-Type-Options": {"nosniff"}, "Cache-Control": {"no-store"},
	"Referrer-Policy": {"same-origin"}, "Cross-Origin-Resource-Policy": {"same-origin"}, "Cross-Origin-Opener-Policy": {"same-origin"},
	"X-Dns-Prefetch-Control": {"off"}, // or a link in users' text would be looked up unasked
}

// apiHeaders are fewer, since the API has no page, and each is a cost of every run.
var apiHeaders = http.Header{
	"Content-Security-Policy": {"default-src 'none'"}, "X-Content-Type-Options": {"nosniff"}, "Cache-Control": {"no-store"},
	"Cross-Origin-Resource-Policy": {"same-origin"},
}

// guard keeps out other sites and, where there is a token, whoever lacks it.
type guard struct {
	next    http.Handler
	ports   *web.Ports
	names   []string
	exposed bool // other machines can reach it, directly or through a proxy
	token   string
	origins http.CrossOriginProtection
}

func newGuard(config Config, address *net.TCPAddr, next http.Handler) *guard {
	own, _, _ := net.SplitHostPort(config.Address)
	return &guard{
		next: next, ports: config.Ports, token: config.Token, names: append([]string{"localhost", own}, config.Names...),
		exposed: !address.IP.IsLoopback() || len(config.Names) > 0,
	}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if g.ports != nil && web.IsAPI(r) {
		maps.Copy(w.Header(), apiHeaders)
	} else {
		maps.Copy(w.Header(), headers)
	}
	switch origin := r.Header.Get("Origin"); {
	case !g.knows(r.Host):
		forbid(w, r, "This page is not served under that host name. Add it with --http-host.")
	case origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host, g.origins.Check(r) != nil:
		forbid(w, r, "This page takes no requests from other sites.")
	case g.ports != nil && web.IsAPI(r):
		g.ports.ServeAPI(w, r, g.token == "" || g.admits(r))
	case strings.HasPrefix(r.URL.Path, "/static/"):
		serveStatic(w, r)
	case g.token != "" && r.Method == http.MethodPost && r.URL.Path == "/login":
		g.login(w, r)
	case g.token != "" && r.Method == http.MethodPost && r.URL.Path == "/logout":
		logout(w, r)
	case g.token == "":
		g.next.ServeHTTP(w, r)
	case g.admits(r):
		g.next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), signedInKey{}, true)))
	case r.Method == http.MethodPost: // back to the page that has the form, and its draft
		askForToken(w, r, loginView{Next: localURL(r.Referer()), Unsent: true})
	default:
		askForToken(w, r, loginView{Next: r.URL.RequestURI()})
	}
}

func forbid(w http.ResponseWriter, r *http.Request, why string) {
	if web.IsAPI(r) {
		web.Refuse(w, web.Errorf(http.StatusForbidden, "%s", why))
	} else {
		http.Error(w, why, http.StatusForbidden)
	}
}

// knows refuses names that someone else could point at this address. Nobody can repoint a number.
func (g *guard) knows(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if ip := net.ParseIP(name); ip != nil {
		return ip.IsLoopback() || g.exposed
	}
	return name != "" && slices.ContainsFunc(g.names, func(known string) bool { return strings.EqualFold(known, name) })
}

func (g *guard) admits(r *http.Request) bool {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok && g.is(token) {
		return true
	}
	cookie, err := r.Cookie(cookieName(r))
	return err == nil && hmac.Equal([]byte(cookie.Value), []byte(pass(g.token)))
}

// is compares digests, so that the time tells nothing of the token, not even its length.
func (g *guard) is(token string) bool {
	return hmac.Equal([]byte(pass(strings.TrimSpace(token))), []byte(pass(g.token)))
}

// pass is what a cookie holds in place of the token.
func pass(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("stagebell page 1"))
	return hex.EncodeToString(mac.Sum(nil))
}

// cookieName has the port, since a browser shares cookies among a host's ports.
func cookieName(r *http.Request) string { return "stagebell" + (&url.URL{Host: r.Host}).Port() }

// cookieOf is the cookie of a session. Others are made from it.
func cookieOf(r *http.Request, value string) *http.Cookie {
	return &http.Cookie{
		Name: cookieName(r), Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	}
}

type signedInKey struct{}

// signedIn reports whether a request has had to pass the token.
func signedIn(r *http.Request) bool { return r.Context().Value(signedInKey{}) != nil }

func (g *guard) login(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
	next := r.PostFormValue("next")
	if !g.is(r.PostFormValue("token")) {
		askForToken(w, r, loginView{Next: next, Wrong: true})
		return
	}
	http.SetCookie(w, cookieOf(r, pass(g.token)))
	http.Redirect(w, r, localURL(next), http.StatusSeeOther)
}

func logout(w http.ResponseWriter, r *http.Request) {
	cookie := cookieOf(r, "")
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	(&taken{Action: "logout"}).send(w, r)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// localURL has no scheme or host, so that it leads to no other site.
func localURL(next string) string {
	local := new(url.URL)
	if u, err := url.Parse(next); err == nil {
		local.Path, local.RawQuery, local.Fragment = u.Path, u.RawQuery, u.Fragment
	}
	local.Path = "/" + strings.TrimLeft(local.Path, "/")
	return local.String()
}

type loginView struct {
	Next                     string
	Wrong, Unsent, SignedOut bool
}

// Variable is where the token may be.
func (loginView) Variable() string { return TokenVariable }

func askForToken(w http.ResponseWriter, r *http.Request, v loginView) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	p := &page{template: "login", status: http.StatusUnauthorized, Title: "Sign in", Bare: true, Taken: receiveTaken(w, r)}
	v.SignedOut = p.Taken != nil && p.Taken.Action == "logout"
	p.Body = v
	p.write(w)
}
