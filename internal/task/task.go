// Package task runs goroutines that end together, and has the waits that they share.
package task

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Group is some goroutines with one context, and one log of what goes wrong in them.
type Group struct {
	context.Context
	// End ends the context, for a cause.
	End context.CancelCauseFunc
	Log zerolog.Logger
	// Setbacks logs what is being tried again, a few lines a second at most.
	Setbacks zerolog.Logger

	mu      sync.RWMutex
	closing bool
	running sync.WaitGroup
	ready   chan func() // received from by goroutines that have finished
	idle    atomic.Int32
}

// Bind returns a context that also ends with the group. An outsider needs one to wait for what only the group's tasks bring about.
func (g *Group) Bind(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(g, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// maxIdle is how many goroutines are kept for their grown stacks.
const maxIdle = 2048

// NewGroup returns a group whose context ends with ctx, at the latest.
func NewGroup(ctx context.Context, log zerolog.Logger) *Group {
	g := &Group{Log: log, Setbacks: log.Sample(&zerolog.BurstSampler{Burst: 2, Period: 5 * time.Second}), ready: make(chan func())}
	g.Context, g.End = context.WithCancelCause(ctx)
	return g
}

// Go runs f, unless the group has been waited for. It may be called at any time.
func (g *Group) Go(f func()) {
	select {
	case g.ready <- f:
		return
	default:
	}
	g.mu.RLock()
	defer g.mu.RUnlock()
	if !g.closing {
		g.running.Go(func() { g.work(f) })
	}
}

func (g *Group) work(f func()) {
	for {
		f()
		if g.idle.Add(1) > maxIdle {
			g.idle.Add(-1)
			return
		}
		select {
		case f = <-g.ready:
			g.idle.Add(-1)
		case <-g.Done():
			return
		}
	}
}

// Wait returns once the context has ended, and every goroutine with it.
func (g *Group) Wait() {
	<-g.Done()
	g.mu.Lock()
	g.closing = true
	g.mu.Unlock()
	g.running.Wait()
}

// AtEnd runs f once the context has ended.
func (g *Group) AtEnd(f func()) {
	g.Go(func() {
		<-g.Done()
		f()
	})
}

// Every calls f after each pause, until the context ends.
func (g *Group) Every(pause time.Duration, f func()) {
	g.Go(func() {
		for Sleep(g, pause) == nil {
			f()
		}
	})
}

// Setback logs a failure of something that will be tried again. It passes over no error, and any after the end.
func (g *Group) Setback(err error, what string) {
	if err != nil && g.Err() == nil {
		g.Setbacks.Warn().Err(err).Msg(what + " failed; trying again")
	}
}

// Persist tries until it succeeds, fails in a way that is [Lasting], or ctx ends.
func (g *Group) Persist(ctx context.Context, what string, try func() error) error {
	for {
		err := try()
		if err == nil || Lasting(err) {
			return err
		}
		if ctx.Err() == nil {
			g.Setback(err, what)
		}
		if Pause(ctx) != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
}

type lastingError struct{ error }

func (e lastingError) Unwrap() error { return e.error }

// Final marks an error as [Lasting].
func Final(err error) error { return lastingError{err} }

// Lasting reports whether an error is a fact about the store or the request, not about the moment.
func Lasting(err error) bool {
	if coded, ok := errors.AsType[*schemas.APIError](err); ok {
		return coded.Code != schemas.CodeUnavailable
	}
	return errors.As(err, new(lastingError)) || errors.Is(err, schemas.ErrNoValue) || errors.Is(err, stored.ErrUnreadable) ||
		errors.Is(err, nats.ErrConnectionClosed)
}

// Sleep waits, and fails if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Pause waits a moment before something that failed is tried again.
func Pause(ctx context.Context) error { return Sleep(ctx, 100*time.Millisecond) }

// Signal wakes whoever waits on a channel with room for one, and never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
