package request

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const (
	maxRedirects = 10
	// keepIdle is less than servers keep a connection. One that they close just as it is used would fail an attempt.
	keepIdle = time.Second
)

type httpAgent struct {
	service
	method string
	url    spec.URLTemplate
	client *http.Client
}

// HTTP returns the handler of an http agent.
func HTTP(entry schemas.Agent) (stageworker.Handler, error) {
	var settings setting.Reader
	template, err := spec.SplitURL(strings.TrimSpace(entry.URL))
	for i, text := range template.Texts {
		template.Texts[i] = settings.Secret("url", text)
	}
	if err == nil && settings.Err() == nil {
		template, err = template.Settle()
	}
	if err != nil {
		err = fmt.Errorf("url: %w", err)
	}
	s, faults := newService(entry, &settings)
	if err := setting.Faults("agent "+entry.ID, append(faults, err)...); err != nil {
		return nil, err
	}
	first, _ := url.Parse(template.Texts[0]) // it is settled
	s.secrets = s.secrets.WithAddress(&url.URL{User: first.User}).With(strings.Join(template.Texts, ""))

	transport := host.NewTransport()
	transport.MaxIdleConnsPerHost, transport.IdleConnTimeout, transport.MaxResponseHeaderBytes = schemas.MaxConcurrency, keepIdle, 1<<20
	a := httpAgent{service: s, method: cmp.Or(entry.Method, http.MethodPost), url: template}
	a.client = &http.Client{Transport: transport, CheckRedirect: checkRedirect}
	return a.handle, nil
}

func (a httpAgent) handle(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
	request, err := a.request(ctx, call)
	if err != nil {
		return stageworker.Result{}, err
	}
	reply, err := a.client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the url
	}
	if refused, ok := errors.AsType[redirectError](err); ok {
		e := schemas.Error{Code: strconv.Itoa(reply.StatusCode), Final: true, Unknown: acted(reply)}
		return stageworker.Result{}, a.failure(e, "replied %s, a redirect that is not followed since %s", e.Code, string(refused))
	}
	if err != nil {
		return stageworker.Result{}, a.broken(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		body, _ := io.ReadAll(io.LimitReader(reply.Body, readBytes)) // the status says enough
		return stageworker.Result{}, a.refused(refusal{
			code: strconv.Itoa(reply.StatusCode), reason: http.StatusText(reply.StatusCode), header: reply.Header,
			body: inUTF8(reply, body), acted: acted(reply),
		})
	}
	return a.read(call, reply)
}

func (a httpAgent) request(ctx context.Context, call *stageworker.Call) (*http.Request, error) {
	blob, isBlob := refs.Blob(call.Summon.Input)
	var input string
	var err error
	if !isBlob || len(a.url.Names) > 0 {
		if input, err = call.Input(); err != nil {
			return nil, err
		}
	}
	address, err := fill(a.url, input)
	if err != nil {
		return nil, a.failure(schemas.Error{Final: true}, "was not called: %v", err)
	}
	request, err := http.NewRequestWithContext(ctx, a.method, address, nil)
	if err != nil {
		return nil, a.failure(schemas.Error{Final: true}, "was not called: its url is no address")
	}
	request.Header.Set("User-Agent", "stagebell")
	size, kind, open := int64(len(input)), "text/plain; charset=utf-8", func() io.Reader { return strings.NewReader(input) }
	if isBlob {
		size, kind, open = blob.Size, cmp.Or(blob.MediaType, "application/octet-stream"), call.InputReader
	} else if start := strings.TrimSpace(input); strings.IndexAny(start, "{[") == 0 && json.Valid([]byte(start)) {
		kind = "application/json"
	}
	if size > 0 && a.method != http.MethodGet && a.method != http.MethodHead {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(open()), nil }
		request.Body, request.ContentLength = io.NopCloser(open()), size
		request.Header.Set("Content-Type", kind)
	}
	for name, values := range a.headers {
		request.Header.Set(name, values[0])
	}
	if call.Undoes != "" {
		request.Header.Set(spec.UndoKey, call.Undoes)
	}
	// Under its usual spelling, the transport would send a request again by itself when a connection breaks, and the
	// run would never learn that the first may have had its effect.
	request.Header[strings.ToLower(spec.IdempotencyKey)] = []string{call.Key}
	return request, nil
}

func (a httpAgent) read(call *stageworker.Call, reply *http.Response) (stageworker.Result, error) {
	if call.Binary {
		_, err := io.Copy(call.OutputWriter(), reply.Body)
		if _, unstored := errors.AsType[*schemas.Error](err); err != nil && !unstored {
			err = a.broken(err)
		}
		return stageworker.Result{}, err
	}
	tooLarge := func() error {
		return a.failure(schemas.Error{Kind: schemas.KindInvalidOutput}, "replied with too much: %v", schemas.ErrValueTooLarge)
	}
	if reply.ContentLength > schemas.MaxValueBytes && a.method != http.MethodHead {
		return stageworker.Result{}, tooLarge()
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, schemas.MaxValueBytes+1))
	switch {
	case err != nil:
		return stageworker.Result{}, a.broken(err)
	case len(body) > schemas.MaxValueBytes:
		return stageworker.Result{}, tooLarge()
	}
	return a.result(call, inUTF8(reply, body))
}

// inUTF8 reads a body that is not UTF-8 by the charset that its reply names.
func inUTF8(reply *http.Response, body []byte) []byte {
	_, parameters, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	if encoding, name := charset.Lookup(parameters["charset"]); encoding != nil && name != "utf-8" && !utf8.Valid(body) {
		if text, err := encoding.NewDecoder().Bytes(body); err == nil {
			return text
		}
	}
	return body
}

// redirectError says why a redirect is not followed.
type redirectError string

func (e redirectError) Error() string { return string(e) }

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	last := earlier[len(earlier)-1]
	switch {
	case !secret.SameOrigin(next.URL, last.URL):
		return redirectError("it leads to another origin: put the new address in url")
	case next.Method != last.Method && next.Response.StatusCode != http.StatusSeeOther:
		return redirectError("it would turn the " + last.Method + " into a GET, and drop the input: put the new address in url")
	case len(earlier) > maxRedirects:
		return redirectError(fmt.Sprintf("there have been %d already", maxRedirects))
	}
	next.Header.Del("Referer") // it would repeat the query
	return nil
}

// acted reports whether a reply, or one that led to it, is the kind of redirect that servers give after they have done the work.
func acted(reply *http.Response) bool {
	for ; reply != nil; reply = reply.Request.Response {
		if reply.StatusCode == http.StatusFound || reply.StatusCode == http.StatusSeeOther {
			return true
		}
	}
	return false
}
