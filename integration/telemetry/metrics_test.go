//go:build unix

package telemetry

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/subjects"
)

// get returns the status 0 if nobody answers.
func get(t testing.TB, address, path, host, token string) (int, string) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil))(t)
	request.Host = host
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

// samples has keys such as `runs_ended_total{machine="order", status="completed"}`.
type samples map[string]float64

// scrape returns what Prometheus's parser reads, once its linter has no complaint.
func scrape(t testing.TB, address string) samples {
	t.Helper()
	status, text := get(t, address, "/metrics", "", "")
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); status != http.StatusOK || err != nil || len(problems) > 0 {
		t.Fatalf("status %d, %v, %v in\n%s", status, err, problems, text)
	}
	parser, found := expfmt.NewTextParser(model.LegacyValidation), samples{}
	for _, family := range must(parser.TextToMetricFamilies(strings.NewReader(text)))(t) {
		for _, sample := range must(expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family))(t) {
			found[strings.TrimPrefix(sample.Metric.String(), "stagebell_")] = float64(sample.Value)
		}
	}
	return found
}

// await returns the first scrape that has these values.
func await(t testing.TB, address string, want samples) (got samples) {
	t.Helper()
	var wrong []string
	defer func() {
		t.Helper()
		if wrong != nil {
			t.Log(strings.Join(wrong, "\n"))
		}
	}()
	rig.Await(t, "the metrics", func() bool {
		got, wrong = scrape(t, address), nil
		for key, value := range want {
			if have, present := got[key]; !present || math.Abs(have-value) > 1e-9 {
				wrong = append(wrong, fmt.Sprintf("%s is %v (present: %t), want %v", key, have, present, value))
			}
		}
		return wrong == nil
	})
	return got
}

func TestCounters(t *testing.T) {
	t.Parallel()
	dir, shut, address := shop(t), gate(t), rig.Address(t)
	rig.Write(t, shut, "shut", "")
	m := rig.Embedded(t, t.TempDir(), dir, shut, "--no-workers", "--http", address)
	work(t, m, dir)
	work(t, m, shut)
	began := time.Now()
	for range 2 {
		m.Stagebell("start", "order", private, "--wait").Output(t)
	}
	took := time.Since(began).Seconds()
	m.Stagebell("start", "gate", "", "--wait").Try(t)
	m.Stagebell("show", "nobody").Try(t)
	must(m.Conn().Request(subjects.Default.Input(private, ""), nil, rig.Patience))(t)

	got := await(t, address, samples{
		`leader`:                                                       1,
		`runs_started_total{machine="order"}`:                          2,
		`runs_started_total{machine="pricing"}`:                        2,
		`runs_ended_total{machine="order", status="completed"}`:        2,
		`runs_ended_total{machine="order", status="failed"}`:           0,
		`runs_ended_total{machine="gate", status="failed"}`:            1,
		`run_failures_total{kind="failed", machine="gate"}`:            1,
		`run_duration_seconds_count{machine="order"}`:                  2,
		`stage_duration_seconds_count{machine="order", state="pack"}`:  2,
		`stage_duration_seconds_count{machine="gate", state="knock"}`:  1,
		`stage_duration_seconds_count{machine="pricing", state="ask"}`: 2,
		`attempts_total{agent="packer"}`:                               4,
		`retries_total{agent="packer"}`:                                2,
		`retries_total{agent="porter"}`:                                0,
		`attempt_failures_total{agent="packer", kind="failed"}`:        2,
		`attempt_failures_total{agent="porter", kind="failed"}`:        1,
		`model_requests_total{agent="clerk"}`:                          4,
		`tokens_total{agent="clerk", direction="input"}`:               360,
		`tokens_total{agent="clerk", direction="output"}`:              40,
		`cached_tokens_total{agent="clerk", use="read"}`:               200,
		`cached_tokens_total{agent="clerk", use="write"}`:              80,
		`tokens_total{agent="pricing", direction="input"}`:             0, // a child's are not counted again
		`cost_total{agent="clerk"}`:                                    0.56,
		`refused_messages_total`:                                       1,
		`refused_requests_total{code="not_found"}`:                     1,
	})
	stages := got[`stage_duration_seconds_sum{machine="order", state="quote"}`] + got[`stage_duration_seconds_sum{machine="order", state="pack"}`]
	if runs := got[`run_duration_seconds_sum{machine="order"}`]; runs <= 0 || runs > took || math.Abs(stages-runs) > 1e-6 {
		t.Errorf("the runs took %v s and their stages %v s, within %v s", runs, stages, took)
	}
	if strings.Contains(fmt.Sprint(got), private) {
		t.Errorf("a label holds what a sender chose: %v", got)
	}
}

func TestQueuesOfServedAndUnservedAgents(t *testing.T) {
	t.Parallel()
	p, bare, address := rig.NewPipeline(t), t.TempDir(), rig.Address(t)
	rig.Write(t, bare, "wish.yaml", `fsm: { name: wish, initialState: rub, states: { rub: { call: genie, transitions: [{ toState: end }] }, end: { terminal: true } } }`)
	release := p.Hold("wash")
	m := rig.Embedded(t, t.TempDir(), p.Dir, bare, "--no-workers", "--http", address, "--lease", "2s")
	queue := func(agent string, queued, running, workers float64) samples {
		label := `{agent="` + agent + `"}`
		return samples{"agent_queued_calls" + label: queued, "agent_running_calls" + label: running, "agent_workers" + label: workers, "queues_readable": 1}
	}
	await(t, address, queue("genie", 0, 0, 0))
	ctx, c := m.Client()
	var began, sent []time.Time
	for _, machine := range append(slices.Repeat([]string{p.Machine}, 12), "wish") {
		began = append(began, time.Now())
		must(c.Start(ctx, client.Start{Machine: machine}))(t)
		sent = append(sent, time.Now())
		scrape(t, address) // which also sets the starts apart
	}
	expect := func(agent string, queued, running, workers float64, oldest int) samples {
		t.Helper()
		await(t, address, queue(agent, queued, running, workers))
		const clockError = 0.02
		least := time.Since(sent[oldest]).Seconds() - clockError
		got := scrape(t, address)
		if age, most := got[`agent_oldest_queued_seconds{agent="`+agent+`"}`], time.Since(began[oldest]).Seconds()+clockError; age < least || age > most {
			t.Errorf("the oldest call of %s has waited %v s, want from %v to %v", agent, age, least, most)
		}
		return got
	}
	expect("genie", 1, 0, 0, 12)
	if got := expect("hand", 12, 0, 0, 0); got[`live_runs{machine="laundry", state="wash", status="running"}`] != 12 {
		t.Errorf("the live runs are wrong in %v", got)
	}
	worker := m.Worker(p.Dir, "--concurrency", "2")
	if got := expect("hand", 10, 2, 1, 2); got[`agent_slots{agent="hand"}`] != 2 {
		t.Errorf("the slots are wrong in %v", got)
	}
	worker.Kill()
	expect("hand", 12, 0, 0, 0)
	release()
	m.Worker(p.Dir)
	await(t, address, samples{
		`runs_ended_total{machine="laundry", status="completed"}`: 12, `calls_lost_total{agent="hand"}`: 2,
		`agent_queued_calls{agent="hand"}`: 0, `agent_running_calls{agent="hand"}`: 0, `agent_oldest_queued_seconds{agent="hand"}`: 0,
	})
}

func TestProbesFollowTheServerAndTheLead(t *testing.T) {
	t.Parallel()
	dir, m, first, second := gate(t), rig.Single(t), rig.Address(t), rig.Address(t)
	probe := func(address, path string, status int, text string) {
		t.Helper()
		rig.Await(t, path+" to say "+text, func() bool {
			got, body := get(t, address, path, "pod-7.cluster.example:4280", "")
			return got == status && body == text+"\n"
		})
	}
	m.Servers[0].Kill()
	leader := m.Stagebell("serve", dir, "--trust-sync", "--http", first).Start(t, "the leader")
	probe(first, "/healthz", http.StatusOK, "ok")
	probe(first, "/readyz", http.StatusServiceUnavailable, "starting")
	m.Servers[0].Restart()
	leader.Expect(rig.Leading)
	m.Stagebell("serve", dir, "--no-workers", "--http", second).Start(t, "the standby")
	probe(first, "/readyz", http.StatusOK, "ok")
	probe(second, "/readyz", http.StatusOK, "ok")
	await(t, first, samples{"leader": 1, `agent_workers{agent="porter"}`: 1})
	if got := await(t, second, samples{"leader": 0}); strings.Contains(fmt.Sprint(got), "agent_") {
		t.Errorf("a sum over coordinators would count a queue twice: %v", got)
	}
	leader.Stop()
	await(t, second, samples{"leader": 1})

	// This is how a restore keeps everyone from leading.
	seats := must(must(m.Conn().JetStream())(t).KeyValue("stagebell_meta"))(t)
	must(seats.PutString("leader", `{"v":1,"restoring":true}`))(t)
	probe(second, "/readyz", http.StatusServiceUnavailable, "no coordinator leads")
	m.Servers[0].Kill()
	probe(second, "/readyz", http.StatusServiceUnavailable, "not connected to NATS")
	probe(second, "/healthz", http.StatusOK, "ok")
	await(t, second, samples{"leader": 0})
}

func TestMetricsNeedThePagesToken(t *testing.T) {
	t.Parallel()
	const token = "a-token-of-some-length"
	address := rig.Address(t)
	with(rig.Single(t).Stagebell("serve", gate(t), "--trust-sync", "--http", address), "STAGEBELL_HTTP_TOKEN="+token).Start(t, "serve").Expect(rig.Ready).Expect(rig.Leading)
	for _, c := range []struct {
		path, token string
		status      int
	}{
		{"/metrics", "", http.StatusUnauthorized}, {"/metrics", token + "x", http.StatusUnauthorized}, {"/metrics", token, http.StatusOK},
		{"/healthz", "", http.StatusOK}, {"/readyz", "", http.StatusOK},
	} {
		if status, body := get(t, address, c.path, "", c.token); status != c.status || strings.Contains(body, "porter") != (c.token == token) {
			t.Errorf("%s with the token %q: status %d, %s", c.path, c.token, status, body)
		}
	}
}
