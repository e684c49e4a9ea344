package stored

import "github.com/stagebell/stagebell/schemas"

// Turn is a tree's standing among those whose calls wait for one agent.
type Turn struct {
	// Share is a digest of the share's name. Zero stands for the root run's machine, and is not passed on as that.
	Share    uint64           `json:"share,omitempty"`
	Priority schemas.Priority `json:"priority,omitempty"`
}

// IsZero lets encoders leave out the usual turn.
func (t Turn) IsZero() bool { return t == Turn{} }

// Key is a root run's place in the line for one key of its machine.
type Key struct {
	// Digest is that of the key's text. Zero is no key: the run waits only for its machine to be resumed.
	Digest uint64 `json:"digest,omitempty"`
	// Order is when the run joined the line. The earliest goes first.
	Order schemas.Time `json:"order,omitempty"`
	Stand Stand        `json:"stand,omitempty"`
}

// Stand is where a run is in its line.
type Stand uint8

// The stands.
const (
	Outside Stand = iota // it has ended
	Queued
	Holds
	Lent     // it waits for a person or an event, and others may have its place meanwhile
	Returned // it has lent its place, and now goes before all that are Queued
)
