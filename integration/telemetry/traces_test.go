//go:build unix

package telemetry

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/telemetry"
)

const orderTrace = `
run order
  state quote
    call pricing
      run pricing
        state ask
          call clerk
            handle clerk
              invoke_agent clerk
                chat small-1
                execute_tool stock
                chat small-1
        state priced
  state pack
    call packer !failed
      handle packer !failed
    call packer
      handle packer
  state done`

const gateTrace = `
run gate
  state knock
    call porter
      handle porter
  state inside`

func serve(t *testing.T, m *rig.Mesh, dir string, env ...string) *rig.Process {
	return with(m.Stagebell("serve", dir, "--trust-sync", "--no-workers", "--http", "off"), env...).Start(t, "serve").Expect(rig.Ready)
}

func work(t *testing.T, m *rig.Mesh, dir string, env ...string) *rig.Process {
	return with(m.Stagebell("worker", dir), append(env, modelPass)...).Start(t, "the worker").Expect(rig.Ready)
}

func TestOneTraceAcrossProcessesAndChildren(t *testing.T) {
	t.Parallel()
	dir, r, m := shop(t), newReceiver(t), rig.Single(t)
	// With so long a delay, spans leave only because they are flushed at the end.
	env := []string{r.endpoint, "OTEL_BSP_SCHEDULE_DELAY=600000", "OTEL_EXPORTER_OTLP_HEADERS=x-team=a%20b", "OTEL_RESOURCE_ATTRIBUTES=region=north"}
	coordinator, worker := serve(t, m, dir, env...), work(t, m, dir, append(env, "OTEL_SERVICE_NAME=hands")...)
	m.Stagebell("start", "order", private+" input", "--id", "o-1", "--wait").Output(t)
	worker.Stop()
	coordinator.Stop()

	r.expect(orderTrace)
	for name, attributes := range map[string]string{
		"run order":          "service.name=stagebell region=north stagebell.run.id=o-1 stagebell.outcome=completed stagebell.usage.input_tokens=180",
		"state pack":         "stagebell.machine=order stagebell.visit=2",
		"call packer":        "stagebell.attempt=2 stagebell.outcome=written",
		"invoke_agent clerk": "service.name=hands gen_ai.operation.name=invoke_agent gen_ai.agent.name=clerk",
		"execute_tool stock": "gen_ai.operation.name=execute_tool gen_ai.tool.name=stock gen_ai.tool.call.id=call-7",
		"chat small-1": "gen_ai.operation.name=chat gen_ai.provider.name=openai gen_ai.request.model=small-1 " +
			"gen_ai.usage.input_tokens=90 gen_ai.usage.output_tokens=10",
	} {
		for attribute := range strings.FieldsSeq(attributes) {
			if key, want, _ := strings.Cut(attribute, "="); r.last(name).value(key) != want {
				t.Errorf("%s has %s=%s, want %s", name, key, r.last(name).value(key), want)
			}
		}
	}
	for file, name := range map[string]string{"packer.parent": "handle packer", "stock.parent": "execute_tool stock"} {
		if got, want := strings.TrimSpace(rig.Read(t, filepath.Join(dir, file))), r.last(name).context(); got != want {
			t.Errorf("under %s, TRACEPARENT is %q, want %s", name, got, want)
		}
	}
	if call, handler := r.last("call packer"), r.last("handle packer"); call.EndTimeUnixNano-call.StartTimeUnixNano < handler.EndTimeUnixNano-handler.StartTimeUnixNano {
		t.Errorf("an attempt is shorter than its handler: %v, %v", call.Span, handler.Span)
	}
	for _, header := range r.headers {
		if header.Get("X-Team") != "a b" || header.Get("Content-Type") != "application/x-protobuf" {
			t.Errorf("an export has the headers %v", header)
		}
	}
}

func TestATraceOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	dir, r, m := gate(t), newReceiver(t), rig.Single(t)
	first := serve(t, m, dir, r.endpoint).Expect(rig.Leading)
	m.Stagebell("start", "gate", "", "--id", "g").Output(t)
	first.Kill()
	second, worker := serve(t, m, dir, r.endpoint), work(t, m, dir, r.endpoint)
	m.Stagebell("wait", "g").Output(t)
	worker.Stop()
	second.Stop()
	r.expect(gateTrace)
}

func TestARetryJoinsItsRunsTraceAndAForkHasItsOwn(t *testing.T) {
	t.Parallel()
	dir, r, m := gate(t), newReceiver(t), rig.Single(t)
	coordinator, worker, shut := serve(t, m, dir, r.endpoint), work(t, m, dir, r.endpoint), rig.Write(t, dir, "shut", "")
	m.Stagebell("start", "gate", "", "--id", "g", "--wait").Try(t)
	must(0, os.Remove(shut))(t)
	for _, args := range []string{"retry g", "wait g", "fork g --at knock --id h", "wait h"} {
		m.Stagebell(strings.Fields(args)...).Output(t)
	}
	worker.Stop()
	coordinator.Stop()
	r.expect(`
run gate !failed
  state knock !failed
    call porter !failed
      handle porter !failed
  state knock
    call porter
      handle porter
  retry gate
  state inside`, gateTrace)
}

func TestProcessesSampleTheSameRuns(t *testing.T) {
	t.Parallel()
	for _, sampler := range []string{"traceidratio", "parentbased_traceidratio"} {
		dir, r, m := gate(t), newReceiver(t), rig.Single(t)
		env := []string{r.endpoint, "OTEL_TRACES_SAMPLER=" + sampler, "OTEL_TRACES_SAMPLER_ARG=0.5"}
		coordinator, worker := serve(t, m, dir, env...), work(t, m, dir, env...)
		ctx, c := m.Client()
		for i := range 40 { // the ids decide, so the outcome is always the same
			must(c.Wait(ctx, must(c.Start(ctx, client.Start{Machine: "gate", ID: fmt.Sprint("g", i)}))(t)))(t)
		}
		worker.Stop()
		coordinator.Stop()
		traces := r.traces()
		if len(traces) < 10 || len(traces) > 30 || strings.Join(traces, "") != strings.Repeat(gateTrace, len(traces)) {
			t.Errorf("%s kept these %d of 40: %s", sampler, len(traces), traces)
		}
	}
}

func TestRunObeysTheVariables(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ variable, trace, warning string }{
		{"OTEL_TRACES_EXPORTER=otlp", gateTrace, ""},
		{"OTEL_EXPORTER_OTLP_PROTOCOL=grpc", gateTrace, ""},
		{"OTEL_SDK_DISABLED=TRUE", "", ""},
		{"OTEL_TRACES_EXPORTER=none", "", ""},
		{"OTEL_TRACES_SAMPLER=always_off", "", ""},
		{"OTEL_TRACES_EXPORTER=zipkin", "", "use otlp or none"},
		{"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=thrift", "", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL is"},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=me:" + private + "@127.0.0.1", "", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is not a URL"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			r := newReceiver(t)
			if strings.HasSuffix(c.variable, "grpc") {
				r = newGRPCReceiver(t)
			}
			got := with(rig.Stagebell(t, "run", gate(t), ""), r.endpoint, c.variable).Try(t)
			said := strings.Contains(got.Stderr, c.warning) && (c.warning != "" || got.Stderr == "") && !strings.Contains(got.Stderr, private)
			if trace := strings.Join(r.traces(), ""); got.Status != 0 || got.Stdout != "welcome\n" || !said || trace != c.trace {
				t.Errorf("got %+v and the trace %s", got, trace)
			}
		})
	}
}

func TestASilentCollectorHoldsUpNoRun(t *testing.T) {
	t.Parallel()
	silent := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer silent.Close()
	// The first span's export would outlast the test, and the next fills the queue.
	got := with(rig.Stagebell(t, "run", shop(t), "x"), modelPass, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+silent.Addr().String(),
		"OTEL_BSP_MAX_QUEUE_SIZE=1", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1", "OTEL_BSP_EXPORT_TIMEOUT=600000", "OTEL_EXPORTER_OTLP_TIMEOUT=600000").Try(t)
	if got.Status != 0 || got.Stdout != private+" answer\n" || !strings.Contains(got.Stderr, "sending the last spans") {
		t.Errorf("got %+v", got)
	}
}

func TestAGoHandlersSpansJoinTheRun(t *testing.T) {
	dir, r, m := gate(t), newReceiver(t), rig.Single(t)
	coordinator := serve(t, m, dir, r.endpoint)
	name, endpoint, _ := strings.Cut(r.endpoint, "=")
	t.Setenv(name, endpoint)
	stop := must(telemetry.Start(t.Context(), telemetry.Config{Service: "lodge"}))(t)
	w, done := stageworker.New(m.Conn(), stageworker.Config{}), make(chan error)
	w.Handle("porter", stageworker.Text(func(ctx context.Context, in string) (string, error) {
		_, own := otel.Tracer("lodge").Start(ctx, "find the key")
		own.End()
		return in, nil
	}))
	go func() { done <- w.Run(t.Context()) }()
	m.Stagebell("start", "gate", "", "--wait").Output(t)
	w.Abort()
	must(0, <-done)(t)
	stop()
	coordinator.Stop()
	r.expect(strings.Replace(gateTrace, "handle porter", "handle porter\n        find the key", 1))
	if service := r.last("find the key").value("service.name"); service != "lodge" {
		t.Errorf("the service is %q", service)
	}
}

func TestARunWithThePurgedIDOfAnotherHasATraceOfItsOwn(t *testing.T) {
	t.Parallel()
	dir, r, m := gate(t), newReceiver(t), rig.Single(t)
	coordinator, worker := serve(t, m, dir, r.endpoint), work(t, m, dir, r.endpoint)
	for range 2 {
		m.Stagebell("start", "gate", "", "--id", "g", "--wait").Output(t)
		m.Stagebell("purge", "g").Output(t)
	}
	worker.Stop()
	coordinator.Stop()
	r.expect(gateTrace, gateTrace)
	traces := map[string]bool{}
	for _, s := range r.all() {
		traces[string(s.TraceId)] = true
	}
	if len(traces) != 2 {
		t.Errorf("two runs have %d trace ids", len(traces))
	}
}
