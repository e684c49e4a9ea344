package gateway

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

var (
	//go:embed templates static
	files     embed.FS
	templates = template.Must(template.New("").Funcs(formats).ParseFS(files, "templates/*.html"))
)

// site is the pages. None reads more than a fixed number of runs, events or bytes.
type site struct {
	c     *client.Client
	ports *web.Ports // without them, no page follows a run as it moves
	// bulkFor is how long a request to retry or cancel many runs goes on. The person is then asked whether it should.
	bulkFor time.Duration
}

func (s *site) mount(mux *http.ServeMux) {
	for pattern, build := range map[string]func(*http.Request) (*page, error){
		"GET /{$}":                    s.runs,
		"GET /runs/{run}":             s.run,
		"GET /runs/{run}/transcript":  s.transcript,
		"GET /runs/{run}/{action}":    s.offer,
		"POST /runs/{run}/{action}":   posted(s.repair),
		"POST /runs/{run}/answer":     posted(s.answer),
		"GET /runs/{run}/answer":      s.questions,
		"GET /machines/{name}/start":  s.offerStart,
		"POST /machines/{name}/start": posted(s.start),
		"GET /inbox":                  s.inbox,
		"GET /machines":               s.machines,
		"GET /machines/{name}":        s.machine,
		"GET /workers":                s.workers,
		"GET /refused":                s.refusals,
		"GET /bulk/{action}":          s.offerBulk,
		"POST /bulk/{action}":         s.actInBulk,
		"GET /overview":               s.overview,
		"POST /pause/{name}":          s.setPause,
		"POST /resume/{name}":         s.setPause,
		"/":                           func(*http.Request) (*page, error) { return nil, errNoPage },
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			p, err := build(r)
			s.respond(w, r, p, err)
		})
	}
	mux.HandleFunc("GET /runs/{run}/live", s.live)
	mux.HandleFunc("GET /runs/{run}/raw/{key}", s.raw)
}

// page is a response: a template in the frame, or a redirect.
type page struct {
	template string
	status   int
	redirect string

	Title, Tab string
	Live       bool   // the browser asks for it again now and then
	Stream     string // where the browser hears that it should ask at once
	Bare       bool   // it has no navigation
	Asking     int    // runs in the inbox
	SignedIn   bool   // by a cookie, and so can sign out
	Taken      *taken // the form that has led here, or that a redirect is for
	Body       any
	HTML       template.HTML // of Body
}

var errNoPage = &schemas.APIError{Code: schemas.CodeNotFound, Message: "there is no such page"}

func (s *site) respond(w http.ResponseWriter, r *http.Request, p *page, err error) {
	if err != nil {
		status := statusOf(err)
		p = &page{template: "error", status: status, Title: http.StatusText(status), Body: err.Error()}
	}
	if p.redirect != "" {
		p.Taken.send(w, r)
		http.Redirect(w, r, p.redirect, http.StatusSeeOther)
		return
	}
	// Only the leader can count, and a page that does not need one must not wait for it.
	ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
	defer cancel()
	counts, _ := collect(s.c.Census(ctx, client.Filter{Asking: true}))
	p.Asking = tallyOf(counts).All
	p.Taken, p.SignedIn = receiveTaken(w, r), signedIn(r)
	p.write(w)
}

func statusOf(err error) int {
	refusal, ok := errors.AsType[*schemas.APIError](err)
	if !ok {
		return http.StatusInternalServerError
	}
	return cmp.Or(map[schemas.Code]int{
		schemas.CodeInvalid: http.StatusBadRequest, schemas.CodeNotFound: http.StatusNotFound, schemas.CodeRefused: http.StatusConflict,
	}[refusal.Code], http.StatusServiceUnavailable)
}

// refused reports whether an error is the mesh's last word, and not a failure that may pass.
func refused(err error) bool { return statusOf(err) < http.StatusInternalServerError }

func (p *page) write(w http.ResponseWriter) {
	var body, whole bytes.Buffer
	err := templates.ExecuteTemplate(&body, p.template, p.Body)
	p.HTML = template.HTML(body.String())
	if err == nil {
		err = templates.ExecuteTemplate(&whole, "frame", p)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = whole.WriteTo(w) // the reader has gone
}
