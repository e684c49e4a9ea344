package host

import (
	"context"
	"io"

	"github.com/rs/zerolog"
)

// LostError is the end of a program that serves many calls. It is no failure of any of them: a handler that
// returns one has its call counted as lost, and made again.
type LostError struct{ Cause error }

func (e LostError) Error() string { return e.Cause.Error() }

func (e LostError) Unwrap() error { return e.Cause }

// AtEnd has f called once the worker of a call has stopped and its handlers have returned. The worker waits for f.
// For a call that has no worker, f is never called.
func AtEnd(ctx context.Context, f func()) {
	if worker, ok := ctx.Value(callKey{}).(interface{ AtEnd(func()) }); ok {
		worker.AtEnd(f)
	}
}

// LogOf returns the log of a call's agent, which outlasts the call. For a call that has no worker, it logs nothing.
func LogOf(ctx context.Context) zerolog.Logger {
	if worker, ok := ctx.Value(callKey{}).(interface{ Log() zerolog.Logger }); ok {
		return worker.Log()
	}
	return zerolog.Nop()
}

type echoKey struct{}

// WithEcho returns a context under which a worker also writes what its jsonl programs print, apart from their results,
// to w. Each write is one line, and they may come at the same time.
func WithEcho(ctx context.Context, w io.Writer) context.Context {
	return context.WithValue(ctx, echoKey{}, w)
}

// EchoOf returns the writer of [WithEcho], or one that discards.
func EchoOf(ctx context.Context) io.Writer {
	if w, ok := ctx.Value(echoKey{}).(io.Writer); ok {
		return w
	}
	return io.Discard
}
