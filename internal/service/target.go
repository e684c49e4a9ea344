package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/synadia-io/orbit.go/natscontext"

	"github.com/stagebell/stagebell/client"
)

// Target names a NATS server. With neither field set it is the one in NATS_URL, else that of the
// nats CLI's selected context, else nats://127.0.0.1:4222.
type Target struct {
	URL string
	// Context is the name of a nats CLI context.
	Context string
}

// Dial connects, once. The connection then reconnects without end.
func (t Target) Dial(options ...nats.Option) (*nats.Conn, error) {
	options = append(options, client.Reconnect, nats.Name("stagebell"))
	url := t.URL
	if t.Context == "" {
		url = cmp.Or(url, os.Getenv("NATS_URL"))
	}
	var nc *nats.Conn
	var err error
	if url != "" {
		nc, err = nats.Connect(url, options...)
	} else {
		nc, _, err = natscontext.Connect(cmp.Or(t.Context, os.Getenv("NATS_CONTEXT")), append(options, func(o *nats.Options) error {
			if len(o.Servers) > 0 {
				url = o.Servers[0]
			}
			return nil
		})...)
	}
	if err == nil {
		return nc, nil
	}
	if down(err) {
		return nil, fmt.Errorf("cannot reach %s (%w): run `stagebell serve`, or name another server with --server",
			cmp.Or(withoutCredentials(url), "the NATS server"), err)
	}
	return nil, errors.New("cannot connect: " + withoutCredentials(err.Error()))
}

// await is Dial for a server that may not be up yet.
func (t Target) await(ctx context.Context, log zerolog.Logger) (*nats.Conn, error) {
	for first := true; ; first = false {
		nc, err := t.Dial(
			nats.NoCallbacksAfterClientClose(),
			nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn().Err(err).Msg("lost the server") }),
			nats.ReconnectHandler(func(nc *nats.Conn) { log.Info().Str("url", urlOf(nc)).Msg("reconnected") }),
			nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Error().Err(err).Send() }),
		)
		if !down(err) {
			return nc, err
		}
		if first {
			log.Warn().Msg("waiting for the server: " + err.Error())
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// down tells a server that is not there from one that turns us away.
func down(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	_, name := errors.AsType[*net.DNSError](err)
	return network || name || errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF)
}

var credentials = regexp.MustCompile(`[^\s,/"]*@`)

// withoutCredentials also removes a token, which stands where a user name would.
func withoutCredentials(urls string) string { return credentials.ReplaceAllString(urls, "") }

func urlOf(nc *nats.Conn) string { return withoutCredentials(nc.ConnectedUrl()) }
