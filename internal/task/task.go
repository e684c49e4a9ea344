// Package task runs goroutines that end together, and has the waits that they share.
package task

import (
	"context"
	"errors"
	"fmt"
	"sync"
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

	mu      sync.Mutex
	closing bool
	running sync.WaitGroup
	waiting []func()
	called  bool // a goroutine is on its way to them
	idle    []chan struct{}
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
	g := &Group{Log: log, Setbacks: log.Sample(&zerolog.BurstSampler{Burst: 2, Period: 5 * time.Second})}
	g.Context, g.End = context.WithCancelCause(ctx)
	context.AfterFunc(g, g.dismiss)
	return g
}

// Go runs f beside the others, unless the group has been waited for, and reports whether it will. It may be called at any time.
//
// Each goroutine that takes a task calls another for the rest, so one that blocks holds up none. But tasks that do not block
// mostly follow each other on one stack, which is then in the processor's cache.
func (g *Group) Go(f func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closing {
		g.waiting = append(g.waiting, f)
		g.call()
	}
	return !g.closing
}

// call sees to it that a goroutine is on its way to any waiting task.
func (g *Group) call() {
	if g.called || len(g.waiting) == 0 {
		return
	}
	g.called = true
	if last := len(g.idle) - 1; last >= 0 {
		g.idle[last] <- struct{}{}
		g.idle = g.idle[:last]
	} else {
		g.running.Go(g.work)
	}
}

func (g *Group) work() {
	for wake, called := make(chan struct{}, 1), true; called; _, called = <-wake {
		g.mu.Lock()
		for g.called = false; len(g.waiting) > 0; g.mu.Lock() {
			f := g.waiting[0]
			g.waiting[0], g.waiting = nil, g.waiting[1:]
			g.call()
			g.mu.Unlock()
			f()
		}
		if g.Err() == nil && len(g.idle) < maxIdle {
			g.idle = append(g.idle, wake)
		} else {
			close(wake)
		}
		g.mu.Unlock()
	}
}

// dismiss ends the idle goroutines.
func (g *Group) dismiss() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, wake := range g.idle {
		close(wake)
	}
	g.idle = nil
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
