package llm

import "time"

// Hurry shortens the waits between tries.
func (a *Agent) Hurry() { a.backoff = time.Millisecond }
