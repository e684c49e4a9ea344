//go:build unix

package telemetry

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// receiver takes OTLP on loopback.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	t        *testing.T
	endpoint string // as a variable
	mu       sync.Mutex
	spans    []span
	headers  []http.Header
}

type span struct {
	*otlp.Span
	resource []*common.KeyValue
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		var export collector.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &export); err != nil || request.URL.Path != "/v1/traces" {
			t.Errorf("a request to %s: %v", request.URL, err)
		}
		_, _ = r.Export(request.Context(), &export)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.headers = append(r.headers, request.Header)
	}))
	t.Cleanup(server.Close)
	r.endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL
	return r
}

func newGRPCReceiver(t *testing.T) *receiver {
	listener, server := must(net.Listen("tcp", "127.0.0.1:0"))(t), grpc.NewServer()
	r := &receiver{t: t, endpoint: "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + listener.Addr().String()}
	collector.RegisterTraceServiceServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return r
}

func (r *receiver) Export(_ context.Context, export *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	if strings.Contains(export.String(), private) {
		r.t.Errorf("a span holds what is private: %s", export)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, process := range export.ResourceSpans {
		for _, scope := range process.ScopeSpans {
			for _, s := range scope.Spans {
				r.spans = append(r.spans, span{s, process.Resource.Attributes})
			}
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (r *receiver) all() []span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spans)
}

// traces draws each trace as a tree. Every span must have an id of its own, and a parent that has arrived.
func (r *receiver) traces() (trees []string) {
	r.t.Helper()
	spans, seen, drawn := r.all(), map[string]bool{}, 0
	slices.SortStableFunc(spans, func(a, b span) int { return int(a.StartTimeUnixNano - b.StartTimeUnixNano) })
	var draw func(s span, indent string) string
	draw = func(s span, indent string) string {
		if seen[s.context()] || s.EndTimeUnixNano < s.StartTimeUnixNano {
			r.t.Fatalf("a span comes twice, or ends before it starts: %v", s.Span)
		}
		seen[s.context()], drawn = true, drawn+1
		tree := "\n" + indent + s.Name
		if s.Status.GetCode() == otlp.Status_STATUS_CODE_ERROR {
			tree += " !" + s.value("error.type")
		}
		for _, child := range spans {
			if slices.Equal(child.TraceId, s.TraceId) && slices.Equal(child.ParentSpanId, s.SpanId) {
				tree += draw(child, indent+"  ")
			}
		}
		return tree
	}
	for _, s := range spans {
		if len(s.ParentSpanId) == 0 {
			trees = append(trees, draw(s, ""))
		}
	}
	if drawn != len(spans) {
		r.t.Fatalf("%d of %d spans are under no root; the rest are %s", len(spans)-drawn, len(spans), trees)
	}
	return trees
}

func (r *receiver) expect(trees ...string) {
	r.t.Helper()
	if got := r.traces(); !slices.Equal(got, trees) {
		r.t.Fatalf("the traces are %s\n\nwant %s", got, trees)
	}
}

// last returns the span with a name that arrived last.
func (r *receiver) last(name string) span {
	r.t.Helper()
	for _, s := range slices.Backward(r.all()) {
		if s.Name == name {
			return s
		}
	}
	r.t.Fatalf("no span is named %s", name)
	return span{}
}

func (s span) context() string { return fmt.Sprintf("00-%x-%x-01", s.TraceId, s.SpanId) }

// value returns an attribute of the span, or of its process.
func (s span) value(key string) string {
	for _, attribute := range slices.Concat(s.Attributes, s.resource) {
		if attribute.Key == key {
			m := attribute.Value.ProtoReflect()
			return m.Get(m.WhichOneof(m.Descriptor().Oneofs().Get(0))).String()
		}
	}
	return ""
}
