package schemas

// RetryRequest takes a failed run on from where it failed. It may set any field.
type RetryRequest struct {
	Run string `json:"run"`
	// Failed is the run's Updated. With it, a request that is sent twice retries once.
	Failed Time `json:"failed,omitempty"`
	Given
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

// MigrateRequest moves one run to the newest definitions.
type MigrateRequest struct {
	Run    string `json:"run"`
	DryRun bool   `json:"dryRun,omitempty"`
}

// Migration is what came of a [MigrateRequest], or with DryRun, what would.
type Migration struct {
	Run     string           `json:"run"`
	Machine string           `json:"machine"`
	State   string           `json:"state"`
	Outcome MigrationOutcome `json:"outcome"`
	// From and To are revisions of the machine. They are equal if only what it calls has changed.
	From   int    `json:"from"`
	To     int    `json:"to"`
	Reason string `json:"reason,omitempty"` // why it is stuck
}

// MigrationOutcome says whether a run has moved.
type MigrationOutcome string

// The outcomes.
const (
	MigrationMoved   MigrationOutcome = "moved"
	MigrationCurrent MigrationOutcome = "current" // it was on the newest definitions already
	MigrationStuck   MigrationOutcome = "stuck"
)
