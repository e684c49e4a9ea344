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
	// Code is a word of the callee's own, such as card_declined or "402". Guards read it as error.code.
	Code  string `json:"code,omitempty"`
	State string `json:"state,omitempty"`
	// Final, from a worker, means that another attempt would not help.
	Final bool `json:"final,omitempty"`
	// Unknown, from a worker, means that the attempt may have had its effect, so it is undone like one that timed out.
	Unknown bool `json:"unknown,omitempty"`
	// RetryMS, from a worker, is the least wait before the next attempt. More than a day counts as a day.
	RetryMS int64 `json:"retryMs,omitempty"`
	// Uncompensated lists the states whose compensation failed, or was not wanted.
	Uncompensated []string `json:"uncompensated,omitempty"`
	// Private means that Message may quote a private field, and so is not for a submitter. It is never sent.
	Private bool `json:"-" msgpack:"private,omitempty"`
}

func (e *Error) Error() string { return e.Message }
