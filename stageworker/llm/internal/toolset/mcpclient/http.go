package mcpclient

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/secret"
)

// HTTP returns a client for a server that speaks streamable HTTP. The headers go to its origin alone, whatever a
// redirect names.
func HTTP(address string, headers map[string]string, secrets secret.Set) (*Client, error) {
	u, err := host.ParseURL(address)
	if err != nil {
		return nil, fmt.Errorf("its %w", err)
	}
	web := &http.Client{Transport: roundTripper{u, headers}}
	var tokens secret.Set
	for name, value := range headers {
		tokens = tokens.WithHeader(name, value)
	}
	return &Client{
		tokens:  tokens,
		silence: silenceLimit,
		secrets: secrets.WithAddress(u),
		reach: func(context.Context, *sync.WaitGroup, func(error), func([]byte)) mcp.Transport {
			return &mcp.StreamableClientTransport{Endpoint: address, HTTPClient: web, DisableStandaloneSSE: true}
		},
	}, nil
}

// refusedInContext leads to the flag that says that a call was turned away at the door. The SDK's
// error does not tell that from a session that was lost while the call ran.
type refusedInContext struct{}

type roundTripper struct {
	home    *url.URL
	headers map[string]string
}

func (t roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("Referer") // after a redirect it would give the url's query to another server
	if secret.SameOrigin(request.URL, t.home) {
		for name, value := range t.headers {
			request.Header.Set(name, value)
		}
	}
	response, err := host.Transport().RoundTrip(request)
	if err != nil {
		return nil, err
	}
	refused, isCall := request.Context().Value(refusedInContext{}).(*atomic.Bool)
	if isCall && request.Method == http.MethodPost && request.Header.Get("Mcp-Session-Id") != "" && response.StatusCode == http.StatusNotFound {
		refused.Store(true)
	}
	streamed := strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
	if !streamed { // the SDK bounds each event
		response.Body = http.MaxBytesReader(nil, response.Body, mcp.DefaultMaxEventSize)
	}
	if response.StatusCode == http.StatusOK {
		response.Body = rewriteLines(response.Body, func(line []byte) []byte {
			if streamed && !bytes.HasPrefix(line, []byte("data:")) {
				return line
			}
			return markIntegers(line)
		})
	}
	return response, nil
}
