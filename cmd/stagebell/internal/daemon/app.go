package daemon

import (
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/secret"
)

// DialApp connects with a nats CLI context to where the application's own streams and services are. It returns nil
// for no name. A server that is down holds nothing else up: the connection keeps trying. The mesh's credentials,
// from flags or variables, are never sent there.
func DialApp(context string, log zerolog.Logger) (*nats.Conn, error) {
	if context == "" {
		return nil, nil
	}
	options := []nats.Option{
		bus.Reconnect, bus.Gather, nats.Name("stagebell"), nats.NoCallbacksAfterClientClose(), nats.IgnoreAuthErrorAbort(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn().Err(err).Msg("lost the application's server") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			log.Error().Err(err).Msg("the application's server")
		}),
	}
	target := Target{Context: context}
	nc, url, err := target.connect(options)
	if down(err) {
		log.Warn().Msgf("waiting for the application's server: cannot reach %s (%s)", withoutCredentials(url), cause(url, err))
		nc, url, err = target.connect(append(options, nats.RetryOnFailedConnect(true)))
	}
	if malformed(err) {
		err = errMalformed
	}
	if err != nil {
		return nil, fmt.Errorf("--app-context %s: %s", context, secret.MaskKeys(cause(url, err)))
	}
	return nc, nil
}
