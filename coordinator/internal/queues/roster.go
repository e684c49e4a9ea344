package queues

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// Roster holds the workers that have said hello within a lease. Every coordinator keeps one.
type Roster struct {
	expiry time.Duration

	mu     sync.Mutex
	agents map[string]map[string]greeting // by agent, then worker
	swept  time.Time
}

type greeting struct {
	schemas.Hello
	at time.Time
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
	r.agents[agent][hello.Worker] = greeting{hello, time.Now()}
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

// Serves reports whether an agent has a worker.
func (r *Roster) Serves(agent string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range r.agents[agent] {
		if time.Since(g.at) <= r.expiry {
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
