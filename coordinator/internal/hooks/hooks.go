// Package hooks takes webhooks. It checks a request's signature and puts its message in the triggers' tray, which needs
// no leader.
package hooks

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/triggers"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/trigger"
	"github.com/stagebell/stagebell/internal/web"
)

const (
	// patience is how long the store may take. GitHub waits for 10 s, and never tries again.
	patience = 8 * time.Second
	// freshFor is how long a coordinator that stands by goes by the definitions that it has read.
	freshFor = time.Second
)

// Parts is what the hooks work with.
type Parts struct {
	Tasks   *task.Group
	Catalog *catalog.Catalog
	Tray    *triggers.Tray
	Getenv  func(string) string
}

// Hooks is the handler for /hooks/MACHINE/TRIGGER.
type Hooks struct {
	Parts
	room       web.Room
	refreshing singleflight.Group
	refreshed  atomic.Pointer[time.Time]
}

// New returns a coordinator's, and logs which of the hooks that the catalog has now lack their secret.
func New(parts Parts) *Hooks {
	h := &Hooks{Parts: parts, room: web.Room{Bytes: 64 << 20, Stay: time.Second}}
	h.refreshed.Store(new(time.Time))
	for _, machine := range h.Catalog.Triggers().Machines {
		d := h.Catalog.Find(machine, h.Catalog.Version())
		if d == nil {
			continue
		}
		for name, source := range d.Sources {
			if source.Webhook.Verify != "" {
				_, _ = h.key(source.Webhook, machine, name)
			}
		}
	}
	return h
}

func (h *Hooks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		web.Refuse(w, web.Errorf(http.StatusMethodNotAllowed, "a hook takes only POST"))
		return
	}
	reply, err := h.take(r)
	if err != nil {
		web.Refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = io.WriteString(w, reply) // the sender has gone
}

// take returns once a request's message is on disk, or needs no more than the reply.
func (h *Hooks) take(r *http.Request) (reply string, _ error) {
	machine, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/hooks/"), "/")
	source, err := h.find(r.Context(), machine, name)
	if err != nil {
		return "", err
	}
	key, err := h.key(source, machine, name)
	if err != nil {
		return "", err
	}
	claim, err := readClaim(source.Verify, r.Header, time.Now())
	if err != nil {
		return "", web.Errorf(http.StatusUnauthorized, "%v", err)
	}
	d := stored.Delivery{Trigger: name, Subject: r.URL.Path, Headers: triggers.HeadersOf(r.Header)}
	for _, secret := range secretHeaders {
		delete(d.Headers, secret)
	}
	if err := triggers.CheckSize(&d); err != nil {
		return "", web.Errorf(http.StatusRequestHeaderFieldsTooLarge, "%v", err)
	}
	body, release, err := h.room.Read(r.Body, r.ContentLength, triggers.MaxBodyBytes)
	defer release()
	if err != nil {
		return "", err
	}
	if !claim.holds(key, body) {
		return "", web.Errorf(http.StatusUnauthorized, "the signature does not fit the body and this hook's secret")
	}
	value, err := trigger.ReadBody(body)
	if err != nil {
		return "", web.Errorf(http.StatusBadRequest, "%v", err)
	}
	message, _ := value.(map[string]any)
	if reply, is := greeting(source.Verify, r.Header, message); is {
		return reply, nil
	}
	d.Key, d.Body = stored.KeyOf(machine, name, claim.idOf(source.Verify, message, body)), body
	return "", h.put(r.Context(), triggers.Message{Machine: machine, Delivery: d})
}

// secretHeaders are not stored, since they would let a reader pass for the sender.
var secretHeaders = []string{
	"authorization", "proxy-authorization", "cookie",
	"webhook-signature", "x-hub-signature", "x-hub-signature-256", "stripe-signature", "x-slack-signature",
}

// greeting returns the reply to what a sender tries a new hook with.
func greeting(verify string, header http.Header, message map[string]any) (reply string, is bool) {
	switch verify {
	case spec.VerifySlack:
		reply, is = message["challenge"].(string)
		return reply, is && message["type"] == "url_verification"
	case spec.VerifyGitHub: // only the header tells a ping that comes as a form, and only the body is signed
		return "", header.Get("X-GitHub-Event") == "ping" || message["zen"] != nil && message["hook_id"] != nil
	}
	return "", false
}

// put goes on if the sender hangs up, and through a restart or an election of the server.
func (h *Hooks) put(ctx context.Context, m triggers.Message) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for {
		_, err := h.Tray.Put(ctx, m)
		if err == nil {
			return nil
		}
		if task.Lasting(err) || errors.Is(err, streams.ErrFull) || h.Tasks.Err() != nil || task.Pause(ctx) != nil {
			h.Tasks.Setback(err, "storing a webhook")
			return web.Errorf(http.StatusServiceUnavailable, "the message cannot be stored just now: send it again")
		}
	}
}

// key tells only the log why there is none.
func (h *Hooks) key(source spec.WebhookSource, machine, name string) (key []byte, err error) {
	if secret := strings.TrimSpace(h.Getenv(source.SecretEnv)); secret == "" {
		err = errors.New("it is not set")
	} else if key, err = keyOf(source.Verify, secret); err == nil {
		return key, nil
	}
	h.Tasks.Setbacks.Warn().Str("hook", "/hooks/"+machine+"/"+name).Str("variable", source.SecretEnv).Err(err).Msg("a hook replies 503, since serve lacks its secret")
	return nil, web.Errorf(http.StatusServiceUnavailable, "this hook has no secret that it can use: see the log of serve")
}

func (h *Hooks) find(ctx context.Context, machine, name string) (spec.WebhookSource, error) {
	look := func() (source spec.WebhookSource) {
		if d := h.Catalog.Find(machine, h.Catalog.Version()); d != nil {
			source = d.Sources[name].Webhook
		}
		return source
	}
	if source := look(); source.Verify != "" && time.Since(*h.refreshed.Load()) < freshFor {
		return source, nil
	} else if source.Verify != "" { // a long apply must not hold up a hook that is known
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, freshFor/4)
		defer cancel()
	}
	refreshed := h.refreshing.DoChan("", func() (any, error) {
		defer func() { h.refreshed.Store(new(time.Now())) }()
		return nil, h.Catalog.Refresh(h.Tasks)
	})
	var err error
	select {
	case result := <-refreshed:
		err = result.Err
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch source := look(); {
	case source.Verify != "":
		return source, nil
	case err != nil:
		return source, web.Errorf(http.StatusServiceUnavailable, "the definitions cannot be read just now")
	default:
		return source, web.Errorf(http.StatusNotFound, "there is no such hook: its path is /hooks/MACHINE/TRIGGER, for a trigger with webhook")
	}
}
