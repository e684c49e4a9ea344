package metrics

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// buckets, in seconds, reach from a function's call to a person's week.
var buckets = []float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800, 7200, 86_400, 604_800}

// counts is what has happened in this process. It is the [observe.Monitor].
type counts struct {
	attachment
	machines *family[*machineSeries]
	stages   *family[prometheus.Observer]
	agents   *family[*agentSeries]
	messages prometheus.Counter
	requests *prometheus.CounterVec
}

type machineSeries struct {
	started  prometheus.Counter
	ended    map[schemas.EventType]prometheus.Counter
	failures map[schemas.Kind]prometheus.Counter
	duration prometheus.Observer
}

type agentSeries struct {
	attempts, retries, lost, requests, input, output prometheus.Counter
	failures                                         map[schemas.Kind]prometheus.Counter
	cacheRead, cacheWrite, fallbacks                 prometheus.Counter
	cost                                             *costSum
}

// costSum adds up as a run's usage does, which a counter's own floats would not.
type costSum struct {
	mu    sync.Mutex
	total schemas.Usage
}

func newCostSum(registry *prometheus.Registry, agent string) *costSum {
	sum := &costSum{}
	promauto.With(registry).NewCounterFunc(prometheus.CounterOpts{
		Name: "stagebell_cost_total", Help: "Cost that workers have reported, in the currency of the models' prices.",
		ConstLabels: prometheus.Labels{"agent": agent},
	}, func() float64 { return sum.add(0) })
	return sum
}

func (s *costSum) add(cost float64) (total float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total = s.total.Plus(schemas.Usage{Cost: cost})
	return s.total.Cost
}

func newCounts(registry *prometheus.Registry) *counts {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: "stagebell_" + name + "_total", Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{Name: "stagebell_" + name + "_seconds", Help: help, Buckets: buckets}, labels)
	}
	var (
		started     = counter("runs_started", "Runs that have started, children and forks included.", "machine")
		ended       = counter("runs_ended", "Runs that have ended.", "machine", "status")
		runFailures = counter("run_failures", "Runs that have failed, by the kind of error.", "machine", "kind")
		duration    = histogram("run_duration", "Time from a run's start to its end.", "machine")
		stages      = histogram("stage_duration", "Time from entering a state to leaving it.", "machine", "state")
		attempts    = counter("attempts", "Attempts at calls that have gone out, to an agent or a child machine.", "agent")
		failures    = counter("attempt_failures", "Attempts that have failed, by the kind of error.", "agent", "kind")
		retries     = counter("retries", "Failed attempts that another is to follow.", "agent")
		lost        = counter("calls_lost", "Calls that went to another worker because theirs fell silent.", "agent")
		fallbacks   = counter("fallbacks", "Attempts in which a fallback model has answered.", "agent")
		requests    = counter("model_requests", "Model requests that workers have reported.", "agent")
		tokens      = counter("tokens", "Model tokens that workers have reported.", "agent", "direction")
		cached      = counter("cached_tokens", "The input tokens that were read from a provider's cache, or written to it.", "agent", "use")
	)
	return &counts{
		messages: counter("refused_messages", "Starts, answers and workers' writes that could not be applied.").WithLabelValues(),
		requests: counter("refused_requests", "API requests that were answered with an error.", "code"),
		stages:   newFamily(func(n name) prometheus.Observer { return stages.WithLabelValues(n.first, n.second) }),
		machines: newFamily(func(n name) *machineSeries {
			return &machineSeries{
				started: started.WithLabelValues(n.first), duration: duration.WithLabelValues(n.first), failures: each(runFailures, n.first, spec.ErrorKinds()...),
				ended: each(ended, n.first, schemas.EventCompleted, schemas.EventFailed, schemas.EventCancelled),
			}
		}),
		agents: newFamily(func(n name) *agentSeries {
			return &agentSeries{
				attempts: attempts.WithLabelValues(n.first), retries: retries.WithLabelValues(n.first), lost: lost.WithLabelValues(n.first),
				requests: requests.WithLabelValues(n.first), cost: newCostSum(registry, n.first), failures: each(failures, n.first, spec.ErrorKinds()...),
				input: tokens.WithLabelValues(n.first, "input"), output: tokens.WithLabelValues(n.first, "output"),
				cacheRead: cached.WithLabelValues(n.first, "read"), cacheWrite: cached.WithLabelValues(n.first, "write"), fallbacks: fallbacks.WithLabelValues(n.first),
			}
		}),
	}
}

// each makes series at 0, since an alert on a rate misses a series whose first value is 1.
func each[T ~string](vector *prometheus.CounterVec, first string, values ...T) map[T]prometheus.Counter {
	series := make(map[T]prometheus.Counter, len(values))
	for _, value := range values {
		series[value] = vector.WithLabelValues(first, string(value))
	}
	return series
}

func (c *counts) Committed(change *observe.Change) {
	record := change.Record
	change.Walk(func(e *schemas.Event, in observe.Stay, ends bool) {
		if ends && in.Entered != 0 {
			c.stages.of(record.Machine, in.State).Observe(e.Time.Sub(in.Entered).Seconds())
		}
		if e.Trace != nil && len(e.Trace.Fallbacks) > 0 {
			c.agents.of(e.Agent, "").fallbacks.Inc()
		}
		switch e.Type {
		case schemas.EventStarted:
			c.machines.of(record.Machine, "").started.Inc()
		case schemas.EventCompleted, schemas.EventFailed, schemas.EventCancelled:
			machine := c.machines.of(record.Machine, "")
			machine.ended[e.Type].Inc()
			machine.duration.Observe(e.Time.Sub(record.Started).Seconds())
			if e.Type == schemas.EventFailed {
				machine.failures[kindOf(e.Error)].Inc()
			}
		case schemas.EventDelegate:
			if !e.Resumed {
				c.agents.of(e.Agent, "").attempts.Inc()
			}
		case schemas.EventRetrying:
			c.agents.of(e.Agent, "").retries.Inc()
			fallthrough
		case schemas.EventErrored:
			if e.Agent != "" { // otherwise it is a state's
				c.agents.of(e.Agent, "").failures[kindOf(e.Error)].Inc()
			}
		case schemas.EventLost:
			c.agents.of(e.Agent, "").lost.Inc()
		case schemas.EventRefused:
			c.messages.Inc()
		}
	})
	for _, spent := range change.Spent {
		agent := c.agents.of(spent.Agent, "")
		agent.requests.Add(float64(spent.Requests))
		agent.input.Add(float64(spent.InputTokens))
		agent.output.Add(float64(spent.OutputTokens))
		agent.cacheRead.Add(float64(spent.CacheReadTokens))
		agent.cacheWrite.Add(float64(spent.CacheWriteTokens))
		agent.cost.add(spent.Cost)
	}
}

func kindOf(err *schemas.Error) schemas.Kind {
	if err == nil || !slices.Contains(spec.ErrorKinds(), err.Kind) {
		return schemas.KindFailed
	}
	return err.Kind
}

func (c *counts) RefusedMessage() { c.messages.Inc() }

func (c *counts) RefusedRequest(code schemas.Code) { c.requests.WithLabelValues(string(code)).Inc() }
