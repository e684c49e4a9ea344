// Package telemetry sends OpenTelemetry traces of every coordinator and worker in the process, as the
// standard OTEL_* variables say:
//
//	stop, err := telemetry.Start(ctx, telemetry.Config{})
//	…
//	defer stop()
//
// A root run and its children are one trace. Spans hold names, counts and kinds of error, never a
// prompt, a value or an error's text. Package metrics has a coordinator's metrics and probes.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/stagebell/stagebell/internal/observe"
)

const (
	// flushPatience is all that a dead collector can add to the end of a process.
	flushPatience = 2 * time.Second
	// defaultQueue outlasts the burst of a wide fan-out, which the SDK's 2,048 spans do not.
	defaultQueue = 16_384
)

// Config holds what the environment does not. The zero value is usable.
type Config struct {
	// Service names the process unless the environment does. The default is "stagebell".
	Service string
	// Log, if set, hears of failed exports, once a minute at most. Otherwise they go to
	// OpenTelemetry's global error handler.
	Log *zerolog.Logger
}

// Start turns tracing on if the environment names an OTLP endpoint or exporter, and then also sets
// OpenTelemetry's global tracer provider, so that a handler's own spans join the run's. It waits for no
// collector. Stop is never nil: it sends the spans that are left, for 2 seconds at most.
func Start(ctx context.Context, config Config) (stop func(), err error) {
	exporter, err := newExporter(ctx)
	if exporter == nil || err != nil {
		return func() {}, err
	}
	if config.Log != nil {
		log := config.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn().Err(err).Msg("tracing has a fault; runs go on") }))
	}
	// With an error there is still whatever could be read.
	process, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", cmp.Or(config.Service, "stagebell"))),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithProcessPID(), resource.WithFromEnv())
	if err != nil {
		otel.Handle(err)
	}
	var batching []sdk.BatchSpanProcessorOption
	if setting("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdk.WithMaxQueueSize(defaultQueue))
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter, batching...), sdk.WithResource(process), sdk.WithIDGenerator(idSource{}))
	otel.SetTracerProvider(provider)
	observe.SetTracer(newTracer(provider))
	return func() {
		observe.SetTracer(nil)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushPatience)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(fmt.Errorf("sending the last spans: %w", err))
		}
	}, nil
}

// newExporter returns nil if tracing is off. The exporters read the rest of their variables themselves.
func newExporter(ctx context.Context) (sdk.SpanExporter, error) {
	exporters := strings.Fields(strings.ReplaceAll(strings.ToLower(setting("OTEL_TRACES_EXPORTER")), ",", " "))
	variable, endpoint := otlpSetting("ENDPOINT")
	switch {
	case strings.EqualFold(setting("OTEL_SDK_DISABLED"), "true"), slices.Contains(exporters, "none"), len(exporters) == 0 && endpoint == "":
		return nil, nil
	case len(exporters) > 0 && !slices.Contains(exporters, "otlp"):
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q: use otlp or none", setting("OTEL_TRACES_EXPORTER"))
	}
	// An exporter would take its default address for one that it cannot read. The value may hold a password.
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return nil, fmt.Errorf("%s is not a URL such as http://collector:4318", variable)
	}
	switch variable, protocol := otlpSetting("PROTOCOL"); strings.ToLower(protocol) {
	case "", "http/protobuf", "http/json":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("%s is %q: use http/protobuf, http/json or grpc", variable, protocol)
	}
}

func setting(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

// otlpSetting prefers the variable for traces to the one for all signals.
func otlpSetting(name string) (variable, value string) {
	variable = "OTEL_EXPORTER_OTLP_TRACES_" + name
	if setting(variable) == "" {
		variable = "OTEL_EXPORTER_OTLP_" + name
	}
	return variable, setting(variable)
}
