package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/schemas"
)

// Ids are digests of what records and summons hold anyway. So every process arrives at the same ones, and
// at the same choice of what to sample, and a new leader ends the spans that another began.

func digest(parts ...any) []byte {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...)) // spaces set the parts apart, since no name has one
	return sum[:]
}

func traceID(namespace, root, life string) trace.TraceID {
	return trace.TraceID(digest("trace", namespace, root+life))
}

func attemptID(run, token string) trace.SpanID { return trace.SpanID(digest("attempt", run, token)) }

// runID takes the time at which the run was started or, for the span of a retry, retried.
func runID(run string, began schemas.Time) trace.SpanID {
	return trace.SpanID(digest("run", run, int64(began)))
}

func stayID(run string, stay observe.Stay) trace.SpanID {
	return trace.SpanID(digest("visit", run, stay.Visit, int64(stay.Entered)))
}

type ids struct {
	trace trace.TraceID
	span  trace.SpanID
}

// idSource gives the SDK the ids that a context asks for, and otherwise random ones.
type idSource struct{}

func (i ids) context() context.Context { return context.WithValue(context.Background(), idSource{}, i) }

func (idSource) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	i, given := ctx.Value(idSource{}).(ids)
	if !given {
		rand.Read(i.trace[:])
		rand.Read(i.span[:])
	}
	return i.trace, i.span
}

func (s idSource) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, span := s.NewIDs(ctx)
	return span
}
