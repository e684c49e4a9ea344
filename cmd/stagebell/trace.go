package main

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/telemetry"
)

// trace sends traces until stop, if the environment asks for them. The variables are often set for every
// program on a host, so one that cannot be obeyed stops no command.
func (a *app) trace(ctx context.Context) (stop func()) {
	log := logger(a.stderr, zerolog.WarnLevel)
	stop, err := telemetry.Start(ctx, telemetry.Config{Log: &log})
	if err != nil {
		log.Warn().Err(err).Msg("tracing is off")
	}
	return stop
}
