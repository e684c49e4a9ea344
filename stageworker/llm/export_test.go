package llm

import "time"

// Hurry shortens the waits between tries.
func (a *Agent) Hurry() { a.backoff = time.Millisecond }

// Pass lets time go by for the models that are down.
func (a *Agent) Pass(d time.Duration) {
	for _, m := range a.models {
		m.outage.mu.Lock()
		if !m.outage.until.IsZero() {
			m.outage.until = m.outage.until.Add(-d)
		}
		m.outage.mu.Unlock()
	}
}
