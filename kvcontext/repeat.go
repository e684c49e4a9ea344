package kvcontext

import (
	"context"
	"time"
)

const repeatEvery = 250 * time.Millisecond

// repeat makes a cheap request that is safe to repeat, and makes it again while it waits. JetStream says
// nothing to a request for a stream whose leader has died, so one try alone would sit out its timeout long
// after the election. A slow try still counts: an error stands only once no other try is under way.
// Ctx must have a deadline.
func repeat[T any](ctx context.Context, try func(context.Context) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes, returned := make(chan outcome), make(chan struct{})
	defer close(returned)
	again := time.NewTimer(0)
	defer again.Stop()
	var first error
	for open := 0; ; {
		select {
		case <-again.C:
			open++
			go func() {
				value, err := try(ctx)
				select {
				case outcomes <- outcome{value, err}:
				case <-returned:
				}
			}()
			if ctx.Err() == nil {
				again.Reset(repeatEvery)
			}
		case o := <-outcomes:
			if o.err == nil {
				return o.value, nil
			}
			if first == nil {
				first = o.err
			}
			open--
			if open == 0 {
				return o.value, first
			}
		}
	}
}
