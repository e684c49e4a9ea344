package main

import (
	"context"
	"io"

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

func logger(w io.Writer, level zerolog.Level) zerolog.Logger {
	console := zerolog.ConsoleWriter{Out: w, NoColor: true, FieldsOrder: []string{"url"}, TimeFormat: "2006-01-02T15:04:05Z07:00"}
	return zerolog.New(console).Level(level).With().Timestamp().Logger()
}
