package queues

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Roster holds the workers that have said hello within a lease. Every coordinator keeps one.
type Roster struct {
	expiry time.Duration

	mu     sync.Mutex
	agents map[string]map[string]greeting // by agent, then worker
	swept  time.Time

	announced announced
}

type greeting struct {
	schemas.Hello
	at time.Time
	// since is when the roster began to hear the worker without a gap.
	since time.Time
	// ahead means that it has the applied entry, and that those which are behind have been told of it.
	ahead bool
	// barred means that it lacks the applied entry's gates.
	barred bool
}

// NewRoster returns a roster that forgets a worker after a lease.
func NewRoster(lease time.Duration) *Roster {
	return &Roster{expiry: lease, agents: map[string]map[string]greeting{}}
}

// Note takes a hello.
func (r *Roster) Note(agent string, hello schemas.Hello) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents[agent] == nil {
		r.agents[agent] = map[string]greeting{}
	}
	g, now := r.agents[agent][hello.Worker], time.Now()
	if now.Sub(g.at) > r.expiry/2 {
		g.since, g.ahead = now, false
	}
	g.Hello, g.at = hello, now
	r.agents[agent][hello.Worker] = g
	if hello.Leaving {
		delete(r.agents[agent], hello.Worker)
	}
	if time.Since(r.swept) > r.expiry {
		r.swept = time.Now()
		maps.DeleteFunc(r.agents, func(_ string, workers map[string]greeting) bool {
			maps.DeleteFunc(workers, func(_ string, g greeting) bool { return time.Since(g.at) > r.expiry })
			return len(workers) == 0
		})
	}
}

// Behind reports whether a worker has another entry than the applied one. Without both hashes, it has not.
func Behind(worker schemas.Hello, applied string) bool {
	return worker.Entry != "" && applied != "" && worker.Entry != applied
}

// helloAgain is the longest that a worker takes to say hello again after one that was lost, with some to spare.
const helloAgain = 3 * time.Second

// Yields reports whether a worker is to take no calls: it is behind, and one with the applied entry lives, or may. Only
// once the roster has heard this worker for a while would it have heard that one too. One that lacks the applied
// entry's gates takes none even if it is alone.
func (r *Roster) Yields(agent string, worker schemas.Hello, applied string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	g, known := r.agents[agent][worker.Worker]
	behind := Behind(worker, applied)
	g.barred = behind && spec.LacksGates(worker.Entry, applied)
	if known {
		r.agents[agent][worker.Worker] = g
	}
	if !behind || g.barred {
		return behind
	}
	for _, other := range r.agents[agent] {
		if other.Entry == applied && time.Since(other.at) <= r.expiry {
			return true
		}
	}
	return !known || time.Since(g.since) < max(r.expiry*2/5, helloAgain)
}

// Overtakes reports, once for each, that a worker with the applied entry has come while others are behind.
func (r *Roster) Overtakes(agent string, worker schemas.Hello, applied string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	g, known := r.agents[agent][worker.Worker]
	if ahead := applied != "" && worker.Entry == applied; !known || g.ahead == ahead {
		return false
	}
	g.ahead = !g.ahead
	r.agents[agent][worker.Worker] = g
	for _, other := range r.agents[agent] {
		if g.ahead && Behind(other.Hello, applied) {
			return true
		}
	}
	return false
}

// Workers returns an agent's, by name.
func (r *Roster) Workers(agent string) []schemas.Hello {
	r.mu.Lock()
	defer r.mu.Unlock()
	workers := []schemas.Hello{}
	for _, g := range r.agents[agent] {
		if time.Since(g.at) <= r.expiry {
			workers = append(workers, g.Hello)
		}
	}
	slices.SortFunc(workers, func(a, b schemas.Hello) int { return cmp.Compare(a.Worker, b.Worker) })
	return workers
}

// Serves reports whether an agent has a worker that may take its calls.
func (r *Roster) Serves(agent string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.agents[agent] {
		if time.Since(g.at) <= r.expiry && !g.barred {
			return true
		}
	}
	return false
}

func (r *Roster) names() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.agents))
}
