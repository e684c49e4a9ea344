package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/synadia-io/orbit.go/natscontext"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/task"
)

// Target names a NATS server. With neither URL nor Context it is the one in NATS_URL, else that of the
// nats CLI's context, else nats://127.0.0.1:4222.
type Target struct {
	URL string
	// Context is the name of a nats CLI context, or its .json file.
	Context string
	Login
}

// Named reports whether the command line names a server.
func (t Target) Named() bool { return t.URL != "" || t.Context != "" }

// Dial connects, once. The connection then reconnects without end.
func (t Target) Dial(options ...nats.Option) (*nats.Conn, error) {
	login := t.withEnvironment()
	signIn, err := login.options()
	if err != nil {
		return nil, err
	}
	// Callers report what the server refuses. The default handler would print it a second time.
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	nc, url, err := t.connect(slices.Concat(signIn, []nats.Option{quiet, bus.Reconnect, nats.Name("stagebell")}, options, []nats.Option{bus.Gather}))
	if err == nil {
		return nc, nil
	}
	server := cmp.Or(withoutCredentials(url), "the NATS server")
	switch {
	case malformed(err):
		return nil, errMalformed
	case errors.Is(err, nats.ErrAuthorization) && !login.signsIn():
		return nil, fmt.Errorf("%s wants credentials, or other ones: give --nkey, --creds, --user or --token", server)
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("%s does not accept these credentials", server)
	case down(err):
		return nil, unreachable{fmt.Sprintf("cannot reach %s (%s): run `stagebell serve`, or name another server with --server", server, cause(url, err))}
	}
	return nil, errors.New("cannot connect: " + secret.MaskKeys(cause(url, err)))
}

// connect also returns the URL that it tried. A context that is only selected is not used with another
// URL, whose server would learn its password.
func (t Target) connect(options []nats.Option) (*nats.Conn, string, error) {
	url := t.URL
	if t.Context == "" {
		url = cmp.Or(url, os.Getenv("NATS_URL"))
	}
	name := cmp.Or(t.Context, os.Getenv("NATS_CONTEXT"))
	if url != "" && name == "" {
		nc, err := nats.Connect(url, options...)
		return nc, url, err
	}
	if file, err := filepath.Abs(name); err == nil && strings.HasSuffix(name, ".json") {
		name = file
	}
	nc, _, err := natscontext.Connect(name, append(options, func(o *nats.Options) error {
		if url == "" {
			url = strings.Join(o.Servers, ",")
		} else {
			o.Servers = strings.Split(strings.ReplaceAll(url, " ", ""), ",")
		}
		return nil
	})...)
	return nc, url, err
}

// await is Dial for a server that may not be up yet.
func (t Target) await(ctx context.Context, log zerolog.Logger) (*nats.Conn, error) {
	for first := true; ; first = false {
		nc, err := t.Dial(
			nats.NoCallbacksAfterClientClose(),
			nats.IgnoreAuthErrorAbort(), // a closed connection would leave the process running, and deaf
			nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn().Err(err).Msg("lost the server") }),
			nats.ReconnectHandler(func(nc *nats.Conn) { log.Info().Str("url", urlOf(nc)).Msg("reconnected") }),
			nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Error().Err(err).Send() }),
		)
		if !errors.As(err, new(unreachable)) {
			return nc, err
		}
		if first {
			log.Warn().Msg("waiting for the server: " + err.Error())
		}
		if err := task.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
}
