// Package host is what the agent types get of their worker beyond the SDK, mostly through a call's context: its
// memory, files and stream, and a way to speak HTTP. It also keeps what befalls the worker's host from failing calls:
// a signal that stops the worker and its programs together, and a lack of files or processes.
package host

import (
	"context"
	"errors"
)

// ErrCancelled ends the context of a call that the mesh has closed. No other worker goes on with it.
var ErrCancelled = errors.New("the call was cancelled")

// Call is the attempt that a context belongs to.
type Call interface {
	// Stopping is closed once the worker has been told to stop.
	Stopping() <-chan struct{}
	// GiveBack ends the attempt's context, and leaves the call to another worker.
	GiveBack()
	// Pause holds the attempt's timeout still until resume is called. A lack that is not nil is logged.
	Pause(lack error) (resume func())
}

type callKey struct{}

// With returns a context that belongs to call.
func With(ctx context.Context, call Call) context.Context {
	return context.WithValue(ctx, callKey{}, call)
}

func pause(ctx context.Context, lack error) (resume func()) {
	if call, ok := ctx.Value(callKey{}).(Call); ok {
		return call.Pause(lack)
	}
	return func() {}
}
