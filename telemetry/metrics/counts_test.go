package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// step is all that a coordinator does for its monitor when a run goes from one call to the next.
func step(m *Monitor, machine, agent string) func() {
	record := &stored.Record{Machine: machine, State: "a", Visit: stored.Visit{Entered: 1}, Calls: []stored.Call{{N: 1}}}
	events := []schemas.Event{{Type: schemas.EventWritten, Agent: agent}, {Type: schemas.EventEntered, State: "b", Time: 9}, {Type: schemas.EventDelegate, Agent: agent}}
	var change observe.Change
	return func() {
		change.Begin(record)
		change.Record, change.Events = record, events
		m.Committed(&change)
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, step(New(), "m", "a")); n != 0 {
		t.Errorf("it allocates %v times", n)
	}
}

func BenchmarkStep(b *testing.B) {
	b.ReportAllocs()
	for take := step(New(), "m", "a"); b.Loop(); {
		take()
	}
}

type fixed func() (*observe.Survey, error)

func (fixed) Ready() error { return nil }

func (f fixed) Survey(context.Context) (*observe.Survey, error) { return f() }

func scrape(m *Monitor, survey *observe.Survey, err error) string {
	m.Attach(fixed(func() (*observe.Survey, error) { return survey, err }))
	w := httptest.NewRecorder()
	m.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func TestNamesPastTheLimitAreAddedUp(t *testing.T) {
	m, survey := New(), new(observe.Survey)
	for i := range maxNames + 50 {
		name := fmt.Sprint("n\xff", i)
		step(m, name, name)()
		survey.Queues = append(survey.Queues, observe.Queue{Agent: name, Queued: 1 + i/50})
		survey.Runs = append(survey.Runs, schemas.Count{Machine: name, State: "a", Status: schemas.StatusWaiting, Runs: 1 + i/50})
	}
	text := scrape(m, survey, nil)
	for _, rest := range []string{
		`stagebell_attempts_total{agent="(other)"} 50`,
		`stagebell_stage_duration_seconds_count{machine="(other)",state="(other)"} 50`,
		`stagebell_agent_queued_calls{agent="(other)"} 50`,
		`stagebell_live_runs{machine="(other)",state="(other)",status="waiting"} 50`,
	} {
		metric, _, _ := strings.Cut(rest, "{")
		if n := strings.Count(text, metric+"{"); n != maxNames+1 || !strings.Contains(text, rest+"\n") {
			t.Errorf("%s has %d series, want %d with %s", metric, n, maxNames+1, rest)
		}
	}
}

func TestCostsAddUpAsDecimals(t *testing.T) {
	m := New()
	for _, cost := range []float64{0.1, 0.2} {
		m.Committed(&observe.Change{Record: &stored.Record{}, Spent: []observe.Spending{{Agent: "a", Usage: schemas.Usage{Cost: cost}}}})
	}
	if text := scrape(m, new(observe.Survey), nil); !strings.Contains(text, "\nstagebell_cost_total{agent=\"a\"} 0.3\n") {
		t.Error(text)
	}
}

func TestCountersAreServedWhileTheQueuesCannotBeRead(t *testing.T) {
	m := New()
	step(m, "m", "a")()
	text := scrape(m, new(observe.Survey), errors.New("no answer"))
	if !strings.Contains(text, "\nstagebell_queues_readable 0\n") || !strings.Contains(text, `stagebell_attempts_total{agent="a"} 1`) {
		t.Error(text)
	}
}
