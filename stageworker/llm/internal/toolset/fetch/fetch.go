// Package fetch is web.fetch: it reads a page of the public web as text, or an image or a PDF as it is.
package fetch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/html/charset"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/stageworker/llm/internal/media"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const (
	timeLimit      = 30 * time.Second
	maxBodyBytes   = 4 << 20 // after decompression
	maxFileBytes   = 20 << 20
	maxTextBytes   = 100 << 10
	maxHeaderBytes = 256 << 10
	cutNote        = "\n\n[The page is longer. The rest is left out.]"
)

var textual = regexp.MustCompile(`^text/|[/+](json|xml|yaml|x-yaml|x-ndjson|toml|javascript)$`)

// Fetcher is safe for concurrent use.
type Fetcher struct {
	client *http.Client
	limit  time.Duration
}

// New returns a fetcher that reaches public addresses, and the hosts in allow.
func New(allow []string) (*Fetcher, error) {
	hosts, err := parseAllowed(allow)
	if err != nil {
		return nil, err
	}
	// No proxy: it would connect on our behalf, to addresses that the guard never sees.
	transport := &http.Transport{
		DialContext: host.Dial(hosts.dial), ForceAttemptHTTP2: true, DisableKeepAlives: true,
		TLSHandshakeTimeout: timeLimit, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	return &Fetcher{client: &http.Client{Transport: transport}, limit: timeLimit}, nil
}

// Fetch returns the text at an address. A long page is cut, and says so.
func (f *Fetcher) Fetch(ctx context.Context, address string) (string, error) {
	u, err := host.ParseURL(strings.TrimSpace(address))
	if err != nil {
		return "", fmt.Errorf("the %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, f.limit, fmt.Errorf("the page did not arrive within %v", f.limit))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("User-Agent", "stagebell")
	request.Header.Set("Accept", "text/markdown, text/html;q=0.9, */*;q=0.8")
	response, err := f.client.Do(request)
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	text, err := read(ctx, response)
	if response.StatusCode >= http.StatusMultipleChoices {
		status := fmt.Sprintf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
		return "", errors.New(strings.TrimSpace(status + "\n" + codec.Cut(text, 500)))
	}
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return text, nil
}

func read(ctx context.Context, response *http.Response) (string, error) {
	kind, parameters, _ := mime.ParseMediaType(cmp.Or(response.Header.Get("Content-Type"), "text/plain"))
	if !textual.MatchString(kind) {
		return attach(ctx, response, kind)
	}
	// The transport undoes the one encoding that it asks for, and then removes the header.
	if encoding := response.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return "", fmt.Errorf("the page has the encoding %q, which was not asked for", codec.Cut(encoding, 100))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes+1))
	if err != nil || len(body) == 0 {
		return "", err
	}
	cut := len(body) > maxBodyBytes
	isHTML := kind == "text/html" || kind == "application/xhtml+xml"
	label := parameters["charset"]
	if !isHTML { // only HTML can name its charset in its body
		label = cmp.Or(label, "utf-8")
	}
	decoded, err := charset.NewReader(bytes.NewReader(body), mime.FormatMediaType(kind, map[string]string{"charset": label}))
	if err != nil {
		return "", err
	}
	if isHTML {
		var pruned bool
		body, pruned, err = markdown(decoded, response.Request.URL)
		cut = cut || pruned
	} else {
		body, err = io.ReadAll(decoded)
	}
	if err != nil {
		return "", fmt.Errorf("the page cannot be read: %w", err)
	}
	text := codec.Unmarked(strings.ToValidUTF8(string(body), "\ufffd"))
	if cut || len(text) > maxTextBytes {
		text = codec.Cut(text, maxTextBytes) + cutNote
	}
	return text, nil
}

// attach gives the model an image or a PDF, whatever type the server has stated.
func attach(ctx context.Context, response *http.Response, kind string) (string, error) {
	body := bufio.NewReader(io.LimitReader(response.Body, maxFileBytes+1))
	head, _ := body.Peek(media.HeadBytes) // a file may be shorter
	if media.KindOf(head) == "" || response.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("the page is not text, nor %s: its type is %q", media.Kinds, codec.Cut(kind, 100))
	}
	data, err := io.ReadAll(body)
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFileBytes:
		return "", fmt.Errorf("the file is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	line, err := media.Attach(ctx, model.File{Name: path.Base(response.Request.URL.Path), MediaType: kind, Data: data})
	if err != nil {
		return "", fmt.Errorf("the file cannot be shown: %w", err)
	}
	return line, nil
}
