package telemetry

import (
	"cmp"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Committed makes each span whole, at its end: no process holds one open for a run that is parked.
func (t *tracer) Committed(namespace string, change *observe.Change) {
	if len(change.Events) == 0 {
		return
	}
	r := revision{tracer: t, record: change.Record, tree: t.tree(namespace, change.Record.Root(), change.Record.Life)}
	if !r.tree.IsSampled() {
		return
	}
	r.run = ids{r.tree.TraceID(), runID(r.record.ID, r.record.Started)}
	sent := make(map[string]schemas.Time, len(change.Out))
	for _, attempt := range change.Out {
		sent[attempt.Token] = attempt.Sent
	}
	var stateError *schemas.Error
	change.Walk(func(e *schemas.Event, in observe.Stay, ends bool) {
		switch {
		case e.Type == schemas.EventDelegate:
			sent[e.Call] = e.Time
		case e.Call != "" && e.Type != schemas.EventLost:
			r.attempt(e, in, cmp.Or(sent[e.Call], e.Time))
		case e.Type == schemas.EventErrored, e.Type == schemas.EventFailed:
			stateError = e.Error
		case e.Type == schemas.EventRepaired && in.State == "" && e.Time != r.record.Started: // not a fork
			t.retried.Add(r.run, e.Time)
		}
		if ends {
			r.end(span{name: "state " + in.State, id: stayID(r.record.ID, in), parent: r.run.span, began: in.Entered, err: stateError}, e.Time,
				stateKey.String(in.State), attribute.Int("stagebell.visit", in.Visit))
			stateError = nil
		}
		if e.Type.Ending() {
			r.ending(e)
		}
	})
}

// revision makes the spans of one change.
type revision struct {
	*tracer
	record *stored.Record
	tree   trace.SpanContext
	run    ids
}

type span struct {
	name       string
	kind       trace.SpanKind
	id, parent trace.SpanID
	began      schemas.Time
	err        *schemas.Error
}

func (r *revision) end(s span, at schemas.Time, attributes ...attribute.KeyValue) {
	ctx := ids{r.tree.TraceID(), s.id}.context()
	if s.parent.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, r.tree.WithSpanID(s.parent))
	}
	_, made := r.spans.Start(ctx, s.name, trace.WithSpanKind(s.kind), trace.WithTimestamp(s.began.Std()),
		trace.WithAttributes(append(attributes, runKey.String(r.record.ID), machineKey.String(r.record.Machine))...))
	blame(made, s.err)
	made.End(trace.WithTimestamp(at.Std()))
}

func (r *revision) attempt(e *schemas.Event, in observe.Stay, sent schemas.Time) {
	attributes := append(usage(e.Usage), stateKey.String(e.State), agentKey.String(e.Agent), attemptKey.Int(e.Attempt),
		attribute.String("stagebell.outcome", string(e.Type)))
	if e.Index != nil {
		attributes = append(attributes, attribute.Int("stagebell.index", *e.Index))
	}
	if e.Undoes != "" {
		attributes = append(attributes, attribute.String("stagebell.undoes", e.Undoes))
	}
	r.end(span{
		name: "call " + e.Agent, kind: trace.SpanKindProducer, id: attemptID(r.record.ID, e.Call), parent: stayID(r.record.ID, in), began: sent, err: e.Error,
	}, e.Time, attributes...)
}

func (r *revision) ending(e *schemas.Event) {
	s := span{name: "run " + r.record.Machine, id: r.run.span, began: r.record.Started, err: e.Error}
	if at, retried := r.retried.Peek(r.run); retried { // its first span has been sent
		r.retried.Remove(r.run)
		s.name, s.id, s.parent, s.began = "retry "+r.record.Machine, runID(r.record.ID, at), r.run.span, at
	}
	if caller := r.record.Parent; caller != nil {
		s.parent = attemptID(caller.Run, caller.Token)
	}
	r.end(s, e.Time, append(usage(e.Usage), attribute.String("stagebell.outcome", string(e.Type)),
		attribute.String("gen_ai.operation.name", "invoke_workflow"), attribute.String("gen_ai.workflow.name", r.record.Machine))...)
}

// usage avoids the GenAI names, which backends add up over a trace: those are on the model requests.
func usage(u *schemas.Usage) []attribute.KeyValue {
	if u == nil {
		return nil
	}
	return []attribute.KeyValue{
		attribute.Int64("stagebell.usage.input_tokens", u.InputTokens), attribute.Int64("stagebell.usage.output_tokens", u.OutputTokens),
		attribute.Float64("stagebell.usage.cost", u.Cost),
	}
}
