package schemas

// Priority says whose calls go first when several wait for one agent. The empty one is normal.
type Priority string

// The priorities.
const (
	PriorityLow    Priority = "low"
	PriorityNormal Priority = "normal"
	PriorityHigh   Priority = "high"
)

// Delay is what holds a call or a run back.
type Delay string

// The delays.
const (
	DelayWorker Delay = "worker" // none serves the agent
	DelayLimit  Delay = "limit"
	DelayKey    Delay = "key"
	DelayPause  Delay = "pause"
	DelayTurn   Delay = "turn" // the agent's workers are busy with others
)
