package wire

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stagebell/stagebell/stageworker/internal/host"
	"github.com/stagebell/stagebell/stageworker/internal/secret"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const (
	maxStream    = 128 << 20 // events are some 300 bytes a token
	maxErrorBody = 64 << 10
	// How long to wait for the end of a body after its last event, which lets the connection be used again.
	linger = 100 * time.Millisecond
)

// Transport is shared by all models. It keeps a connection for each of 1,000 streams, so that their next
// requests need no handshake, and limits none, so that no stream waits for another to end.
var Transport = sync.OnceValue(func() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         host.Dial((&net.Dialer{Timeout: 30 * time.Second}).DialContext),
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConns:        1024,
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true, // a gzip reader is 40 KB a stream, and holds tokens back
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second, MaxReceiveBufferPerStream: 128 << 10},
	}
})

// Endpoint is a server, and all that it may be sent.
type Endpoint struct {
	URL     *url.URL
	Key     string      // may be empty
	Header  http.Header // from the environment
	Secrets secret.Set
	// Own means that the host is the provider's.
	Own bool
	// Idle is the longest wait for headers, and then for each piece of the body.
	Idle      time.Duration
	Transport http.RoundTripper
}

// Base is the address for an SDK. The user info and the query are added only on the way out.
func (e *Endpoint) Base() string {
	return e.URL.Scheme + "://" + e.URL.Host + strings.TrimRight(e.URL.EscapedPath(), "/") + "/"
}

// Doer is the HTTP client that an SDK is given.
type Doer interface {
	Do(*http.Request) (*http.Response, error)
}

// exchange makes one request. Once the server has accepted it there is a reply, if only for its usage.
func (e *Endpoint) exchange(ctx context.Context, format Format, body []byte, text func(string)) (*model.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	draft := &Draft{sent: len(body), stream: text}
	t := &trip{endpoint: e, body: body, idle: e.Idle, timer: time.AfterFunc(e.Idle, cancel)}
	defer t.timer.Stop()
	broken := func(err error) error {
		if ctx.Err() != nil {
			return &model.Error{Message: fmt.Sprintf("sent nothing for %s", e.Idle), Transient: true}
		}
		return disconnected(err)
	}

	response, err := format.Post(ctx, t, &upload{body})
	if response == nil {
		return nil, broken(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, rejected(response, t.complaint)
	}

	assembler := format.Assemble(draft)
	err = t.read(format, response, assembler)
	// A stream that breaks after its stop reason has lost only its usage. One that breaks before may
	// leave half an event, which is not the cause.
	if t.err != nil && draft.Stop == Missing {
		err = broken(t.err)
	}
	return draft.reply(assembler, err)
}

// trip is the HTTP client of one request, and then the body of its response.
type trip struct {
	endpoint *Endpoint
	body     []byte
	idle     time.Duration
	timer    *time.Timer

	complaint []byte // the start of the body, if the status is not 2xx
	response  io.ReadCloser
	received  int
	err       error // why the body broke off
}

func (t *trip) Do(request *http.Request) (*http.Response, error) {
	request.URL.User, request.URL.RawQuery = t.endpoint.URL.User, t.endpoint.URL.RawQuery
	for name, values := range t.endpoint.Header {
		request.Header[name] = values
	}
	request.ContentLength = int64(len(t.body))
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(&upload{t.body}), nil }
	response, err := (&http.Client{Transport: t.endpoint.Transport, CheckRedirect: sameOrigin}).Do(request)
	t.body = nil
	if err != nil {
		return nil, err
	}
	t.response, response.Body = response.Body, t
	if response.StatusCode/100 != 2 {
		t.complaint, _ = io.ReadAll(io.LimitReader(t, maxErrorBody))
		t.Close()
		response.Body = http.NoBody
	}
	return response, nil
}

// sameOrigin keeps the key and the conversation from going anywhere but where they were addressed.
func sameOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0]; next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host ||
		next.Method != first.Method || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

func (t *trip) Read(p []byte) (int, error) {
	t.timer.Reset(t.idle)
	n, err := t.response.Read(p)
	t.timer.Stop()
	if t.received += n; t.received > maxStream {
		err = &model.Error{Message: fmt.Sprintf("sent a reply of more than %d MiB", maxStream>>20)}
	}
	if err != nil && err != io.EOF {
		t.err = err
	}
	return n, err
}

func (t *trip) Close() error { return t.response.Close() }

// read gives the assembler each event. A body that is plain JSON, as an error under a 200 is, is one event.
func (t *trip) read(format Format, response *http.Response, assembler Assembler) error {
	body := bufio.NewReaderSize(t, 16)
	start, _ := body.Peek(1)
	for len(start) > 0 && start[0] <= ' ' { // some gateways keep a slow answer alive with blanks
		_, _ = body.Discard(1)
		start, _ = body.Peek(1)
	}
	var events func(func([]byte) bool)
	if bytes.ContainsAny(start, "{[") {
		whole, _ := io.ReadAll(body)
		events = slices.Values([][]byte{whole})
	} else {
		// The last event may lack its blank line.
		events = format.Events(&http.Response{Body: io.NopCloser(io.MultiReader(body, strings.NewReader("\n\n")))})
	}
	seen := false
	for event := range events {
		if event = bytes.TrimSpace(event); len(event) == 0 {
			continue
		}
		seen = true
		if event[0] == '[' && string(event) != "[DONE]" {
			return Reported(event)
		}
		last, err := assembler.Add(event)
		if err != nil {
			return err
		}
		if last {
			t.idle = linger
			_, _ = t.Read(make([]byte, 64))
			t.err = nil
			return nil
		}
	}
	if kind := response.Header.Get("Content-Type"); !seen && kind != "" && !strings.HasPrefix(kind, "text/event-stream") {
		return &model.Error{Message: fmt.Sprintf("answered with %s, not a stream of events; check the base URL", kind)}
	}
	return nil
}

// upload lets go of a request's body once it is sent, so that a long transcript is not held twice for as
// long as the reply takes.
type upload struct{ rest []byte }

func (u *upload) Read(p []byte) (int, error) {
	n := copy(p, u.rest)
	if u.rest = u.rest[n:]; len(u.rest) == 0 {
		u.rest = nil
		return n, io.EOF
	}
	return n, nil
}
