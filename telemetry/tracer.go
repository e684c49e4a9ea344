package telemetry

import (
	"cmp"
	"context"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/stagebell/stagebell/schemas"
)

const (
	runKey     = attribute.Key("stagebell.run.id")
	machineKey = attribute.Key("stagebell.machine")
	stateKey   = attribute.Key("stagebell.state")
	agentKey   = attribute.Key("stagebell.agent")
	attemptKey = attribute.Key("stagebell.attempt")
)

type tracer struct {
	spans trace.Tracer
	// retried holds when a run was retried, by the id of its first span. Records do not say.
	retried *lru.Cache[ids, schemas.Time]
}

func newTracer(provider trace.TracerProvider) *tracer {
	retried, _ := lru.New[ids, schemas.Time](100_000) // it fails only for a size below 1
	return &tracer{provider.Tracer("github.com/stagebell/stagebell/telemetry"), retried}
}

// tree returns a context of a root run's trace, with the sampler's verdict on it. The SDK gives that
// only for a span, so this begins one that never ends, and so is never sent.
func (t *tracer) tree(namespace, root, life string) trace.SpanContext {
	_, probe := t.spans.Start(ids{trace: traceID(namespace, root, life), span: trace.SpanID{1}}.context(), "")
	return probe.SpanContext()
}

func (t *tracer) Handling(ctx context.Context, namespace string, s *schemas.Summon) (context.Context, func(*schemas.Error)) {
	attempt := t.tree(namespace, cmp.Or(s.Root, s.Run), s.Trace).WithSpanID(attemptID(s.Run, s.Token))
	ctx, span := t.spans.Start(trace.ContextWithRemoteSpanContext(ctx, attempt), "handle "+s.Agent, trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(runKey.String(s.Run), machineKey.String(s.Machine), stateKey.String(s.State), agentKey.String(s.Agent), attemptKey.Int(s.Attempt)))
	return ctx, func(err *schemas.Error) {
		blame(span, err)
		span.End()
	}
}

func (*tracer) Environment(ctx context.Context) (variables []string) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	for name, value := range carrier {
		variables = append(variables, strings.ToUpper(name)+"="+value)
	}
	return variables
}

// blame leaves out the error's message, which may quote a value.
func blame(span trace.Span, err *schemas.Error) {
	if err != nil {
		span.SetAttributes(attribute.String("error.type", string(err.Kind)))
		span.SetStatus(codes.Error, string(err.Kind))
	}
}
