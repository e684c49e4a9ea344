package observe

import (
	"context"
	"sync/atomic"

	"github.com/stagebell/stagebell/schemas"
)

// Tracer makes spans. No method blocks.
type Tracer interface {
	// Committed makes the spans of what a change has ended.
	Committed(namespace string, change *Change)
	// Handling begins the span of a worker's handler. End takes the attempt's error, or nil.
	Handling(ctx context.Context, namespace string, summon *schemas.Summon) (_ context.Context, end func(*schemas.Error))
	// Environment returns the variables that put a program under the span in ctx.
	Environment(ctx context.Context) []string
}

var tracer atomic.Pointer[Tracer]

// Tracing returns the process's tracer, or nil.
func Tracing() Tracer {
	if t := tracer.Load(); t != nil {
		return *t
	}
	return nil
}

// SetTracer replaces the process's tracer. Nil turns tracing off.
func SetTracer(t Tracer) { tracer.Store(&t) }
