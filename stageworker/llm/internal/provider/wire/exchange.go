package wire

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/secret"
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
	t := host.NewTransport()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 1024
	t.DisableCompression = true // a gzip reader is 40 KB a stream, and holds tokens back
	t.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second, MaxReceiveBufferPerStream: 128 << 10}
	return t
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

// address is where a request for a path goes.
func (e *Endpoint) address(path string) string {
	u := *e.URL
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/")+"/"+path, strings.TrimRight(u.EscapedPath(), "/")+"/"+path
	return u.String()
}

// exchange makes one request. Once the server has accepted it there is a reply, if only for its usage.
func (e *Endpoint) exchange(ctx context.Context, format Format, body []byte, draft *Draft) (*model.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in := &download{idle: e.Idle, timer: time.AfterFunc(e.Idle, cancel)}
	defer in.timer.Stop()
	broken := func(err error) error {
		if ctx.Err() != nil {
			return &model.Error{Message: fmt.Sprintf("sent nothing for %s", e.Idle), Transient: true}
		}
		return disconnected(err)
	}

	response, err := e.post(ctx, format, body)
	if err != nil {
		return nil, broken(err)
	}
	defer response.Body.Close()
	in.body = response.Body
	if response.StatusCode/100 != 2 {
		complaint, _ := io.ReadAll(io.LimitReader(in, maxErrorBody)) // the status says enough without it
		return nil, rejected(response, complaint)
	}

	assembler := format.Assemble(draft)
	err = in.read(assembler, response.Header.Get("Content-Type"))
	// A stream that breaks after its stop reason has lost only its usage. One that breaks before may
	// leave half an event, which is not the cause.
	if in.err != nil && draft.Stop == Missing {
		err = broken(in.err)
	}
	if err == nil && !e.Own {
		if draft.Stop == Done && draft.MayHideCut {
			draft.Stop = e.trueStop(ctx, response, draft)
		}
		err = draft.promptWasCut()
	}
	return draft.reply(assembler, err)
}

func (e *Endpoint) post(ctx context.Context, format Format, body []byte) (*http.Response, error) {
	path, header := format.Route()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.address(path), &upload{body})
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "User-Agent": {"stagebell"}}
	maps.Copy(request.Header, header)
	maps.Copy(request.Header, e.Header)
	request.ContentLength = int64(len(body))
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(&upload{body}), nil }
	defer func() { body = nil }() // the response refers to GetBody
	return e.client().Do(request)
}

func (e *Endpoint) client() *http.Client {
	return &http.Client{Transport: e.Transport, CheckRedirect: sameOrigin}
}

// sameOrigin keeps the key and the conversation from going anywhere but where they were addressed.
func sameOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0]; !secret.SameOrigin(next.URL, first.URL) || next.Method != first.Method || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

// download is the body of a response, with its limits on silence and size.
type download struct {
	body     io.Reader
	idle     time.Duration
	timer    *time.Timer
	received int
	err      error // why it broke off
}

func (d *download) Read(p []byte) (int, error) {
	d.timer.Reset(d.idle)
	n, err := d.body.Read(p)
	d.timer.Stop()
	d.received += n
	if d.received > maxStream {
		err = &model.Error{Message: fmt.Sprintf("sent a reply of more than %d MiB", maxStream>>20)}
	}
	if err != nil && err != io.EOF {
		d.err = err
	}
	return n, err
}

// read gives the assembler each event.
func (d *download) read(assembler Assembler, mediaType string) error {
	seen := false
	for event := range events(d) {
		seen = true
		if event[0] == '[' && string(event) != "[DONE]" { // Gemini's errors are lists
			return Reported(event)
		}
		last, err := assembler.Add(event)
		if err != nil {
			return err
		}
		if last {
			d.idle = linger
			_, _ = d.Read(make([]byte, 64))
			d.err = nil
			return nil
		}
	}
	if !seen && mediaType != "" && !strings.HasPrefix(mediaType, "text/event-stream") {
		return &model.Error{Message: fmt.Sprintf("answered with %s, not a stream of events; check the base URL", mediaType)}
	}
	return nil
}

// upload lets go of a request's body once it is sent, so that a long transcript is not held twice for as
// long as the reply takes.
type upload struct{ rest []byte }

func (u *upload) Read(p []byte) (int, error) {
	n := copy(p, u.rest)
	u.rest = u.rest[n:]
	if len(u.rest) == 0 {
		u.rest = nil
		return n, io.EOF
	}
	return n, nil
}
