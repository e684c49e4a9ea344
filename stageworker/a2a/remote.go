package a2a

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/schemas"
)

const (
	cardPath = "/.well-known/agent-card.json"
	// requestLimit is for every request but the message itself, which some agents answer only when they are done.
	requestLimit = 30 * time.Second
)

// remote is where an agent lives. The secrets of its URL are kept apart, out of every error's reach.
type remote struct {
	address url.URL
	user    *url.Userinfo
	query   string
	headers map[string]string
}

func newRemote(address string, headers map[string]string) (*remote, error) {
	u, err := host.ParseURL(address)
	if err != nil {
		return nil, fmt.Errorf("its %w", err)
	}
	bare := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	return &remote{address: bare, user: u.User, query: u.RawQuery, headers: headers}, nil
}

func (r *remote) shown() string { return r.address.String() }

// client talks to the agent for one call, one request at a time.
type client struct {
	*a2aclient.Client
	remote *remote
	body   []byte // of the last response
}

func (r *remote) connect(ctx context.Context) (*client, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	c := &client{remote: r}
	web := &http.Client{Transport: c}
	resolver := agentcard.NewResolver(web)
	place := r.address.JoinPath(cardPath).String()
	if strings.HasSuffix(r.address.Path, ".json") {
		place = r.shown()
	}
	card, err := resolver.Resolve(ctx, place)
	if errors.As(err, new(*agentcard.ErrStatusNotOK)) && place != r.shown() && len(r.address.Path) > 1 {
		if own, ownErr := resolver.Resolve(ctx, r.shown()); ownErr == nil {
			card, err = own, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("its card at %s cannot be read: %w", place, err)
	}
	c.Client, err = a2aclient.NewFromCard(ctx, card,
		a2aclient.WithDefaultsDisabled(), a2aclient.WithJSONRPCTransport(web), a2aclient.WithRESTTransport(web))
	if err != nil {
		return nil, fmt.Errorf("its card does not offer A2A 1.x over JSON-RPC or HTTP+JSON: %w", err)
	}
	return c, nil
}

// RoundTrip gives the headers and the URL's secrets to its own origin alone, whatever a card or a redirect names, and
// bounds and keeps the response.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := request.Clone(request.Context())
	if r := c.remote; secret.SameOrigin(sent.URL, &r.address) {
		if r.user != nil {
			password, _ := r.user.Password()
			sent.SetBasicAuth(r.user.Username(), password)
		}
		for name, value := range r.headers {
			sent.Header.Set(name, value)
		}
		sent.URL.RawQuery = strings.Trim(sent.URL.RawQuery+"&"+r.query, "&")
	}
	response, err := host.Transport().RoundTrip(sent)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if c.body, err = io.ReadAll(io.LimitReader(response.Body, schemas.MaxValueBytes+1)); err != nil {
		return nil, err
	}
	if len(c.body) > schemas.MaxValueBytes {
		return nil, fmt.Errorf("its reply: %w", schemas.ErrValueTooLarge)
	}
	response.Request, response.Body = request, io.NopCloser(bytes.NewReader(c.body))
	return response, nil
}
