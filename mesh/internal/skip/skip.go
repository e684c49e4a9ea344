// Package skip lets package meshtest, and no other, move a mesh's time.
package skip

import (
	"context"
	"time"
)

// Clock is given to a mesh as it starts, which sets Advance.
type Clock struct {
	Advance func(ctx context.Context, d time.Duration) error
}
