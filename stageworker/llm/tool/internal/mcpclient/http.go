package mcpclient

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/stageworker/internal/host"
	"github.com/stagebell/stagebell/stageworker/internal/secret"
)

var userInfo = regexp.MustCompile(`//[^/\s]*@`)

// HTTP returns a client for a server that speaks streamable HTTP.
func HTTP(address string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("its url must be a whole address that begins with http:// or https://")
	}
	secrets := secret.Set{}.With(address).With(u.RawQuery)[1:] // all but the address itself
	return &Client{
		silence: silenceLimit,
		hide:    func(text string) string { return secrets.Mask(userInfo.ReplaceAllString(text, "//")) },
		reach: func(context.Context, *sync.WaitGroup, func(error)) mcp.Transport {
			return &mcp.StreamableClientTransport{Endpoint: address, HTTPClient: &http.Client{Transport: roundTripper{}}, DisableStandaloneSSE: true}
		},
	}, nil
}

// refusedInContext leads to the flag that says that a call was turned away at the door. The SDK's
// error does not tell that from a session that was lost while the call ran.
type refusedInContext struct{}

type roundTripper struct{}

func (roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := host.Transport().RoundTrip(request)
	if err != nil {
		return nil, err
	}
	refused, isCall := request.Context().Value(refusedInContext{}).(*atomic.Bool)
	if isCall && request.Method == http.MethodPost && request.Header.Get("Mcp-Session-Id") != "" && response.StatusCode == http.StatusNotFound {
		refused.Store(true)
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") { // the SDK bounds each event
		response.Body = http.MaxBytesReader(nil, response.Body, mcp.DefaultMaxEventSize)
	}
	return response, nil
}
