package schemas

// Summon is one attempt at a call, as its worker gets it.
type Summon struct {
	V       int    `json:"v"`
	Run     string `json:"run"`
	Machine string `json:"machine"`
	State   string `json:"state"`
	Agent   string `json:"agent"`
	Token   string `json:"token"`
	Attempt int    `json:"attempt"`
	// Key is the same for every attempt at this call, and for no other call.
	Key string `json:"key"`
	// Undoes is set for a compensation, and is the Key of the call that it undoes.
	Undoes string `json:"undoes,omitempty"`
	Thread string `json:"thread"`
	// Life is set if the thread is the run's own. A thread of the same name with another Life, or none, is another thread.
	Life string `json:"life,omitempty"`
	// Trace sets the trace of the run's tree apart from that of an earlier one with the same id.
	Trace string `json:"trace,omitempty"`
	Root  string `json:"root,omitempty"` // of a child run
	// Time is when the attempt went out.
	Time Time `json:"time"`
	// Resent marks a summon that was rebuilt from the record: a worker may have the first one.
	Resent bool `json:"resent,omitempty"`
	// Ask means that the worker must claim the summon before it starts, since the agent has a rate or a gate.
	Ask bool `json:"ask,omitempty"`
	// Retried means that an operator has retried the visit, so that even a first attempt may have a journal.
	Retried bool `json:"retried,omitempty"`
	// Resumed counts the times that the call has been suspended. Outcomes are those of its last needs, by their ids.
	Resumed  int                `json:"resumed,omitempty"`
	Outcomes map[string]Outcome `json:"outcomes,omitempty"`
	Saved    *Value             `json:"saved,omitempty"` // the data of the result that named them
	// Tools has, by their names in the agent's entry, those that are hidden, gated or agents.
	Tools map[string]ToolTerms `json:"tools,omitempty"`

	Input     Value  `json:"input"` // text, or a blob
	Objective *Value `json:"objective,omitempty"`
	// RunInput is sent when the agent may write fields, and to the machine's own functions.
	RunInput *Value           `json:"runInput,omitempty"`
	Context  map[string]Value `json:"context,omitempty"` // the present fields that are not private
	// Attach lists the blob fields that are for a model to see. Those that are present are in Context, even if private.
	Attach []string `json:"attach,omitempty"`
	// Requires lists the fields that the agent may write.
	Requires []Requirement `json:"requires,omitempty"`
	// Turn is set in a requires state, and counts the agent's turns in this visit from 1.
	Turn    int    `json:"turn,omitempty"`
	Refused string `json:"refused,omitempty"` // why the last turn was not enough
	// Scope is sent only to the machine's own functions.
	Scope *Scope `json:"scope,omitempty"`

	TimeoutMS int64 `json:"timeoutMs,omitempty"`
	// Binary means that the output goes to a blob: send it byte for byte, up to [MaxBlobBytes].
	Binary bool `json:"binary,omitempty"`
	// Exchanges is how many model requests this turn may make; 0 is no limit.
	Exchanges       int `json:"exchanges,omitempty"`
	CheckpointEvery int `json:"checkpointEvery,omitempty"`
	// Budgeted means that the run or an ancestor has a budget: ask before each model request.
	Budgeted bool `json:"budgeted,omitempty"`
}

// Requirement is a field that a summoned agent may write.
type Requirement struct {
	Field
	Required bool   `json:"required"`
	Label    string `json:"label,omitempty"`
}

// Scope is what expressions can read, beyond the context and the run's input.
type Scope struct {
	Output  Value  `json:"output"`
	Data    Value  `json:"data"`
	Error   *Error `json:"error,omitempty"`
	Index   int    `json:"index"` // of the item or iteration
	Visits  int    `json:"visits"`
	Started Time   `json:"started"`
	// Seq is that of the run's last event when the context was copied.
	Seq int `json:"seq"`

	// The rest is for a compensation: the input of the call that it undoes, and whether that had finished.
	UndoInput    *Value `json:"undoInput,omitempty"`
	UndoFinished bool   `json:"undoFinished,omitempty"`
}

// The limits of a thread's memory, in each namespace.
const (
	MaxMemoryEntries = 1_000     // older ones are forgotten
	MaxMemoryBytes   = 128 << 10 // of an input, and of an output
)

// MemoryEntry is what one call was given, and what it answered.
type MemoryEntry struct {
	Key    string `json:"key"`
	Input  string `json:"input"`
	Output string `json:"output"`
}
