package kvcontext

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestRepeat(t *testing.T) {
	type answer struct {
		after time.Duration
		err   error
	}
	lost, refused := answer{after: time.Hour}, errors.New("refused")
	for name, c := range map[string]struct {
		tries []answer // the last repeats
		want  answer
	}{
		"lost tries are not waited out":     {[]answer{lost, lost, {}}, answer{after: 2 * repeatEvery}},
		"a refusal is not repeated":         {[]answer{{err: refused}, {}}, answer{err: refused}},
		"a slow try beats its own conflict": {[]answer{{after: time.Second}, {err: refused}}, answer{after: time.Second}},
		"silence ends at the deadline":      {[]answer{lost}, answer{2 * time.Second, context.DeadlineExceeded}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				var tries atomic.Int64
				began := time.Now()
				_, err := repeat(ctx, func(ctx context.Context) (bool, error) {
					a := c.tries[min(int(tries.Add(1)), len(c.tries))-1]
					select {
					case <-time.After(a.after):
						return true, a.err
					case <-ctx.Done():
						return false, ctx.Err()
					}
				})
				if took := time.Since(began); took != c.want.after || !errors.Is(err, c.want.err) {
					t.Errorf("got %v after %s, want %+v", err, took, c.want)
				}
			})
		})
	}
}
