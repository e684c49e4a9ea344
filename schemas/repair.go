package schemas

// MigrateRequest moves one run to the newest definitions.
type MigrateRequest struct {
	Run    string `json:"run"`
	DryRun bool   `json:"dryRun,omitempty"`
	// Map gives the new names of states that have been renamed, by their old ones.
	Map map[string]string `json:"map,omitempty"`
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
