package client_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

func TestBulkReportsInOrderGoesOnPastRefusalsAndStopsAtAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage = 3000
		numbers := func(yield func(int, error) bool) {
			for i := 0; yield(i, nil); {
				i++
			}
		}
		var begun, reported atomic.Int64
		var widths []int64
		err := client.Bulk(t.Context(), numbers, func(_ context.Context, i int) error {
			begun.Add(1)
			time.Sleep(time.Duration(10-i%10) * time.Millisecond)
			switch {
			case i >= outage:
				return &schemas.APIError{Code: schemas.CodeUnavailable}
			case i%7 == 0:
				return errors.New("refused")
			}
			return nil
		}, func(i int, err error) {
			synctest.Wait()
			widths = append(widths, begun.Load()-reported.Load())
			if int64(i) != reported.Add(1)-1 || (err != nil) != (i%7 == 0 || i >= outage) {
				t.Errorf("report %d is of %d: %v", reported.Load(), i, err)
			}
		})
		if schemas.CodeOf(err) != schemas.CodeUnavailable || begun.Load() != outage+256 || reported.Load() != begun.Load() {
			t.Errorf("%d began, and %d were reported: %v", begun.Load(), reported.Load(), err)
		}
		if widths[0] != 1 || slices.Max(widths) != 256 {
			t.Errorf("%d were under way at first, and at most %d", widths[0], slices.Max(widths))
		}
	})
}
