package kvcontext

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersShareARequestThatFollowsTheirCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shared[time.Time]
		var callers sync.WaitGroup
		requests := 0
		ask := func() (time.Time, error) {
			requests++
			defer time.Sleep(time.Second)
			return time.Now(), nil
		}
		for range 100 {
			callers.Go(func() {
				called := time.Now()
				if sent, err := s.get(t.Context(), ask); err != nil || sent.Before(called) {
					t.Errorf("called at %s, and got what was asked at %s: %v", called, sent, err)
				}
			})
			time.Sleep(7 * time.Millisecond)
		}
		callers.Wait()
		if requests != 2 {
			t.Errorf("%d requests", requests)
		}
	})
}
