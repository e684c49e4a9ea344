package host

import "context"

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
