package llm

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// The names here are those of OpenTelemetry's GenAI conventions, 1.41. No span holds what was said.

type span struct{ trace.Span }

// startSpan makes a span only under one that is being recorded, and with that one's provider.
func (a *Agent) startSpan(ctx context.Context, kind trace.SpanKind, operation string, key attribute.Key, subject string) (context.Context, span) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return ctx, span{noop.Span{}}
	}
	attributes := []attribute.KeyValue{attribute.String("gen_ai.operation.name", operation), key.String(subject)}
	if spec := a.entry.Model; spec != nil && operation != "execute_tool" {
		attributes = append(attributes, attribute.String("gen_ai.provider.name", spec.Provider))
	}
	ctx, made := parent.TracerProvider().Tracer("github.com/stagebell/stagebell/stageworker/llm").
		Start(ctx, strings.TrimSpace(operation+" "+subject), trace.WithSpanKind(kind), trace.WithAttributes(attributes...))
	return ctx, span{made}
}

// end gives an error's kind and not its text, which may quote a value.
func (s span) end(err error) {
	if err != nil && s.IsRecording() {
		kind := schemas.KindFailed
		if known, ok := errors.AsType[*schemas.Error](err); ok {
			kind = cmp.Or(known.Kind, kind)
		} else if errors.Is(err, context.DeadlineExceeded) {
			kind = schemas.KindTimeout
		}
		s.SetAttributes(attribute.String("error.type", string(kind)))
		s.SetStatus(codes.Error, string(kind))
	}
	s.End()
}

func (a *Agent) agentSpan(ctx context.Context) (context.Context, span) {
	ctx, s := a.startSpan(ctx, trace.SpanKindInternal, "invoke_agent", "gen_ai.agent.name", a.name)
	s.SetAttributes(attribute.String("gen_ai.agent.version", a.version))
	return ctx, s
}

func (a *Agent) toolSpan(ctx context.Context, name, callID string) (context.Context, span) {
	ctx, s := a.startSpan(ctx, trace.SpanKindInternal, "execute_tool", "gen_ai.tool.name", name)
	s.SetAttributes(attribute.String("gen_ai.tool.call.id", strings.ToValidUTF8(codec.Cut(callID, 128), "")))
	return ctx, s
}

// complete makes one request of the model.
func (s *session) complete(ctx context.Context, m *candidate, request *model.Request, say func(string)) (*model.Reply, error) {
	spec := &m.spec
	ctx, chat := s.startSpan(ctx, trace.SpanKindClient, "chat", "gen_ai.request.model", spec.Model)
	reply, err := m.Complete(ctx, request, say)
	if m != s.models[0] {
		chat.SetAttributes(attribute.String("gen_ai.provider.name", spec.Provider))
	}
	if spec.Temperature != nil {
		chat.SetAttributes(attribute.Float64("gen_ai.request.temperature", *spec.Temperature))
	}
	if spec.MaxTokens > 0 {
		chat.SetAttributes(attribute.Int64("gen_ai.request.max_tokens", spec.MaxTokens))
	}
	if reply != nil {
		chat.SetAttributes(attribute.Int64("gen_ai.usage.input_tokens", reply.Usage.Input), attribute.Int64("gen_ai.usage.output_tokens", reply.Usage.Output),
			attribute.Int64("gen_ai.usage.cache_read.input_tokens", reply.Usage.CacheRead),
			attribute.Int64("gen_ai.usage.cache_creation.input_tokens", reply.Usage.CacheWrite))
	}
	chat.end(err)
	return reply, err
}
