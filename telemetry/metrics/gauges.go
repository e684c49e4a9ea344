package metrics

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/schemas"
)

// surveyPatience is within Prometheus's default timeout, so that the counters are scraped during an outage.
const surveyPatience = 5 * time.Second

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("stagebell_"+name, help, labels, nil)
}

// gauges asks the coordinator how things stand, at each scrape.
type gauges struct{ *attachment }

// Describe sends nothing, which lets the series come and go with the lead.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	send := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	var survey *observe.Survey
	var err error
	if c := g.coordinator.Load(); c != nil {
		ctx, cancel := context.WithTimeout(context.Background(), surveyPatience)
		defer cancel()
		survey, err = (*c).Survey(ctx)
	}
	send(describe("leader", "1 if this coordinator leads."), truth(survey != nil))
	if survey == nil {
		return
	}
	send(describe("queues_readable", "0 if the queues could not be read, so that the agents' gauges are missing."), truth(err == nil))
	var (
		queued  = describe("agent_queued_calls", "Calls that wait for a worker.", "agent")
		oldest  = describe("agent_oldest_queued_seconds", "How long the oldest queued call has waited; 0 for none.", "agent")
		running = describe("agent_running_calls", "Calls that workers hold.", "agent")
		workers = describe("agent_workers", "Workers that serve the agent.", "agent")
		slots   = describe("agent_slots", "Calls that those workers can run at once.", "agent")
		delayed = describe("agent_delayed_calls", "The queued calls, by what holds them back: worker, limit, pause or turn.", "agent", "delay")
		age     = describe("oldest_run_seconds", "The age of the oldest live run in a state.", "machine", "state")
		live    = describe("live_runs", "Runs that have not ended.", "machine", "state", "status")
	)
	for _, q := range boundQueues(survey.Queues) {
		agent := label(q.Agent)
		send(queued, float64(q.Queued), agent)
		send(oldest, q.Oldest.Seconds(), agent)
		if q.Queued > 0 && q.Delay != "" {
			send(delayed, float64(q.Queued), agent, string(q.Delay))
		}
		send(running, float64(q.Running), agent)
		send(workers, float64(q.Workers), agent)
		send(slots, float64(q.Slots), agent)
	}
	for labels, runs := range boundRuns(survey.Runs) {
		send(live, float64(runs), labels[:]...)
	}
	for labels, d := range boundAges(survey.Ages) {
		send(age, d.Seconds(), labels[:]...)
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// boundQueues keeps the busiest apart, and adds up the rest.
func boundQueues(queues []observe.Queue) []observe.Queue {
	if len(queues) <= maxNames {
		return queues
	}
	slices.SortStableFunc(queues, func(a, b observe.Queue) int { return cmp.Compare(b.Queued+b.Running, a.Queued+a.Running) })
	rest := observe.Queue{Agent: other}
	for _, q := range queues[maxNames:] {
		rest.Queued, rest.Running, rest.Oldest = rest.Queued+q.Queued, rest.Running+q.Running, max(rest.Oldest, q.Oldest)
		rest.Workers, rest.Slots = rest.Workers+q.Workers, rest.Slots+q.Slots
	}
	return append(queues[:maxNames], rest)
}

// boundRuns does the same for the places where runs stand.
func boundRuns(counts []schemas.Count) map[[3]string]int {
	slices.SortFunc(counts, func(a, b schemas.Count) int { return cmp.Compare(b.Runs, a.Runs) })
	runs := map[[3]string]int{}
	for _, c := range counts {
		labels := [3]string{label(c.Machine), label(c.State), string(c.Status)}
		if runs[labels] == 0 && len(runs) >= maxNames {
			labels[0], labels[1] = other, other
		}
		runs[labels] += c.Runs
	}
	return runs
}

// boundAges keeps the oldest apart.
func boundAges(ages map[[2]string]time.Duration) map[[2]string]time.Duration {
	bounded := map[[2]string]time.Duration{}
	for _, place := range slices.SortedFunc(maps.Keys(ages), func(a, b [2]string) int { return cmp.Compare(ages[b], ages[a]) }) {
		labels := [2]string{label(place[0]), label(place[1])}
		if len(bounded) >= maxNames {
			labels = [2]string{other, other}
		}
		bounded[labels] = max(bounded[labels], ages[place])
	}
	return bounded
}
