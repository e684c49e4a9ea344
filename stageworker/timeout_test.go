package stageworker

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCountdownStandsStillWhilePaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var overdue atomic.Bool
		began := time.Now()
		c := newCountdown(t.Context(), 10*time.Second, func() { overdue.Store(true) })
		derived, cancel := context.WithCancel(c)
		defer cancel()
		time.Sleep(4 * time.Second)
		first, second := c.pause(), c.pause()
		time.Sleep(time.Minute)
		first()
		time.Sleep(time.Minute)
		if due, _ := derived.Deadline(); time.Until(due) != 6*time.Second {
			t.Errorf("%v is left, want 6s", time.Until(due))
		}
		second()

		<-derived.Done()
		if took := time.Since(began); took != 130*time.Second || overdue.Load() {
			t.Errorf("it ended after %v, want 2m10s; overdue is %v", took, overdue.Load())
		}
		if !errors.Is(derived.Err(), context.DeadlineExceeded) || !errors.Is(context.Cause(derived), context.DeadlineExceeded) {
			t.Errorf("it ended with %v, because of %v", derived.Err(), context.Cause(derived))
		}
		c.pause() // too late
		time.Sleep(2 * timeoutGrace)
		if !overdue.Load() || !c.stop() {
			t.Error("a pause has brought it back")
		}
	})
}

func TestCountdownPassesOnACancellation(t *testing.T) {
	parent, cancel := context.WithCancelCause(t.Context())
	c := newCountdown(parent, time.Hour, func() {})
	cancel(errClosed)
	if !errors.Is(c.Err(), context.Canceled) || !errors.Is(context.Cause(c), errClosed) || c.stop() {
		t.Fatalf("it ended with %v, because of %v", c.Err(), context.Cause(c))
	}
}
