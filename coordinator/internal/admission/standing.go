package admission

import (
	"slices"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// Standing is what is held back for one agent.
type Standing struct {
	// Waiting calls are not in the queue yet. Unclaimed ones are, or are with a worker that has to wait for a limit.
	Waiting, unclaimed int
	// Handed calls are with workers, and in no queue.
	Handed int
	Delay  schemas.Delay
	// Oldest is when the first of the waiting calls was made, or 0.
	Oldest schemas.Time
}

// Claiming returns how many calls are with workers that may not begin them yet, given how many the queue has.
func (s Standing) Claiming(queued int) int { return max(s.unclaimed-queued, 0) }

// Standings returns that of each agent. Finding the oldest calls takes a look at all.
func (cs *Calls) Standings(oldest bool) map[string]Standing {
	cs.mu.Lock()
	defer cs.unlock()
	all, now := make(map[string]Standing, len(cs.lines)), time.Now()
	for agent, l := range cs.lines {
		s := Standing{Waiting: l.waiting.calls, Delay: l.delay(now)}
		for _, t := range l.takers {
			s.Handed += t.busy
		}
		if l.Asks() {
			s.unclaimed = l.out - l.claimed - l.handed
		}
		for _, n := range l.waiting.groups {
			if !oldest {
				break
			} else if c := n.first.call; c != nil && (s.Oldest == 0 || c.since < s.Oldest) {
				s.Oldest = c.since
			}
		}
		all[agent] = s
	}
	return all
}

// Delay returns how many of a run's calls to an agent are held back, and why.
func (cs *Calls) Delay(run, agent string) (held int, _ schemas.Delay) {
	cs.mu.Lock()
	defer cs.unlock()
	r, l := cs.runs[run], cs.lines[agent]
	if r == nil || l == nil {
		return 0, ""
	}
	for _, c := range r.calls {
		if c.line == l && c.heldBack() {
			held++
		}
	}
	if held == 0 && !l.Paused {
		return 0, ""
	}
	return held, l.delay(time.Now())
}

func (c *call) heldBack() bool {
	return c.place != nil || c.line.Slots == 0 || c.line.Asks() && !c.claimed && !c.reported
}

// Worst returns the most lasting of the delays of some runs' newest calls, and its agent.
func (cs *Calls) Worst(runs []string) (worst schemas.Delay, agent string) {
	const newest = 64
	order := []schemas.Delay{"", schemas.DelayTurn, schemas.DelayLimit, schemas.DelayPause, schemas.DelayWorker}
	cs.mu.Lock()
	defer cs.unlock()
	now := time.Now()
	for _, run := range runs {
		r := cs.runs[run]
		if r == nil {
			continue
		}
		for _, c := range r.calls[max(len(r.calls)-newest, 0):] {
			if !c.heldBack() {
				continue
			}
			if delay := c.line.delay(now); slices.Index(order, delay) > slices.Index(order, worst) {
				worst, agent = delay, c.line.agent
			}
		}
	}
	return worst, agent
}
