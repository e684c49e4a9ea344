// Package host keeps what befalls a worker's host from failing its calls: a signal that stops the worker
// and its programs together, and a lack of files or processes.
package host

import "context"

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
