package schemas

// Kind classifies the error of a call, a state or a run.
type Kind string

// The kinds of error.
const (
	KindFailed        Kind = "failed"
	KindTimeout       Kind = "timeout"
	KindInvalidOutput Kind = "invalid_output"
	KindNoTransition  Kind = "no_transition"
	KindLoopExhausted Kind = "loop_exhausted"
	KindExchangeLimit Kind = "exchange_limit"
	KindVisitLimit    Kind = "visit_limit"
	KindBudget        Kind = "budget"
	KindGuardrail     Kind = "guardrail"
	KindWorkerLost    Kind = "worker_lost"
	KindRunLimit      Kind = "run_limit"
	KindExpression    Kind = "expression"
)

// Error is why a call, a state or a run failed.
type Error struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
	State   string `json:"state,omitempty"`
	// Final, from a worker, means that another attempt would not help.
	Final bool `json:"final,omitempty"`
	// Uncompensated lists the states whose compensation failed, or was not wanted.
	Uncompensated []string `json:"uncompensated,omitempty"`
}

func (e *Error) Error() string { return e.Message }
