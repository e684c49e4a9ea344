package protocol

import "github.com/stagebell/stagebell/schemas"

// RetryRequest takes a failed run on from where it failed. It may set any field.
type RetryRequest struct {
	Run string `json:"run"`
	// Failed is the run's Updated. With it, a request that is sent twice retries once.
	Failed schemas.Time `json:"failed,omitempty"`
	// Undo has a run that has ended undo the steps that are left in its tree, instead.
	Undo bool `json:"undo,omitempty"`
	Given
}

// CancelRequest ends a run, or undoes one that is held.
type CancelRequest struct {
	Run string `json:"run"`
	// NoUndo leaves the steps of the run and its descendants as they are, also if it is undoing already.
	NoUndo bool `json:"noUndo,omitempty"`
}

// ForkRequest makes the run ID from the last time that Run parked in the state At. It may set any field;
// stored values are put under ID.
type ForkRequest struct {
	Run string `json:"run"`
	At  string `json:"at"`
	ID  string `json:"id"`
	Given
}

// PurgeRequest removes an ended root run with its tree, or the memory of a thread that no live run has. With
// neither, it only waits.
type PurgeRequest struct {
	Run    string `json:"run,omitempty"`
	Thread string `json:"thread,omitempty"`
	// Wait holds the reply back until all that has been purged so far is erased too.
	Wait bool `json:"wait,omitempty"`
}
