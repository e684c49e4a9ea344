package schemas

import "fmt"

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
	Key    string `json:"key"`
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
	// Ask means that the worker must claim the summon before it starts, since the agent has a rate.
	Ask bool `json:"ask,omitempty"`
	// Retried means that an operator has retried the visit, so that even a first attempt may have a journal.
	Retried bool `json:"retried,omitempty"`

	Input     Value  `json:"input"` // text, or a blob
	Objective *Value `json:"objective,omitempty"`
	// RunInput is sent when the agent may write fields, and to the machine's own functions.
	RunInput *Value           `json:"runInput,omitempty"`
	Context  map[string]Value `json:"context,omitempty"` // the present fields that are not private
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
}

// Op is what a [Write] is for.
type Op string

// The operations on a write subject.
const (
	OpResult  Op = ""        // the call's outcome; also confirms that a cancelled call has stopped
	OpClaim   Op = "claim"   // may I start this summon?
	OpAlive   Op = "alive"   // I am still at it; here is my usage
	OpRelease Op = "release" // I am shutting down, and give the call back
	OpPut     Op = "put"     // store Bytes as part Part of the value ID
	OpGet     Op = "get"     // reply with part Part of the value ID

	OpRecall   Op = "recall"   // reply with the newest entries of this call's thread
	OpRemember Op = "remember" // keep this call's entry in its thread
)

// Write is a worker's request on its write subject. The reply is a [Reply].
type Write struct {
	V     int    `json:"v"`
	Op    Op     `json:"op,omitempty"`
	Token string `json:"token"`
	// Holder is unique to this delivery of the summon.
	Holder string `json:"holder"`
	// Usage is this holder's total so far.
	Usage Usage `json:"usage,omitempty"`
	// Again, on a claim, means that another worker may have had this call. A release, or the word that a call
	// has stopped, has it too, and then counts only if that claim was granted.
	Again bool `json:"again,omitempty"`
	// Worker, on a claim or a sign of life, is the name in its hello. Calls that have lost workers are kept apart by it.
	Worker string `json:"worker,omitempty"`
	// Redelivered, on a claim, means that the queue has handed this summon out before.
	Redelivered bool `json:"redelivered,omitempty"`

	Output *Value           `json:"output,omitempty"`
	Data   *Value           `json:"data,omitempty"`
	Set    map[string]Value `json:"set,omitempty"`
	// Assign replaces where Set would append or merge. Only a machine's own functions may use it.
	Assign map[string]Value `json:"assign,omitempty"`
	// Seen is the [Scope.Seq] of the context that Assign was worked out from. What was added since is kept.
	Seen int `json:"seen,omitempty"`
	// Structured means that the agent could have used Set. Without it, and with no Set, the output of a
	// turn is the value of the first field required from the agent.
	Structured bool   `json:"structured,omitempty"`
	Error      *Error `json:"error,omitempty"`
	Trace      *Trace `json:"trace,omitempty"`

	ID    string `json:"id,omitempty"`
	Part  int    `json:"part,omitempty"`
	Bytes []byte `json:"bytes,omitempty"`

	Memory *MemoryRequest `json:"memory,omitempty"`
}

// The limits of a thread's memory, in each namespace.
const (
	MaxMemoryEntries = 1_000     // older ones are forgotten
	MaxMemoryBytes   = 128 << 10 // of an input, and of an output
)

// MemoryRequest is a recall or a remember. The thread and the key are those of the write's call.
type MemoryRequest struct {
	Namespace string `json:"namespace"`
	// Last is how many entries to recall.
	Last int `json:"last,omitempty"`
	// Before goes on with a recall: it is the key of the oldest entry so far.
	Before string `json:"before,omitempty"`
	// Input and Output are what to remember.
	Input  string `json:"input,omitempty"`
	Output string `json:"output,omitempty"`
}

// MemoryEntry is what one call was given, and what it answered.
type MemoryEntry struct {
	Key    string `json:"key"`
	Input  string `json:"input"`
	Output string `json:"output"`
}

// Cut returns the entry within [MaxMemoryBytes]. A text that was longer ends in a mark that says so.
func (e MemoryEntry) Cut() MemoryEntry {
	for _, text := range [...]*string{&e.Input, &e.Output} {
		if len(*text) > MaxMemoryBytes {
			mark := fmt.Sprintf(" [cut from %d bytes]", len(*text))
			*text = Cut(*text, MaxMemoryBytes-len("…")-len(mark)) + mark
		}
	}
	return e
}

// Verdict is the coordinator's answer to a [Write].
type Verdict string

// The verdicts.
const (
	// VerdictGo: start, or go on. To a put, get, recall or remember: done.
	VerdictGo Verdict = "go"
	// VerdictDone: the call is closed, by this result or otherwise. Stop, and ack the summon.
	VerdictDone Verdict = "done"
	// VerdictTaken: another worker holds the call. Stop and never ack; a claimant naks with RetryMS.
	VerdictTaken Verdict = "taken"
	// VerdictLater: not now. Keep the lease, and send the same again after RetryMS.
	VerdictLater Verdict = "later"
	// VerdictInvalid: the request is wrong, as Reason says, and the call is still open.
	VerdictInvalid Verdict = "invalid"
)

// Reply answers a [Write], after any commit that it caused.
type Reply struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason,omitempty"`
	RetryMS int     `json:"retryMs,omitempty"`
	// Alone, to a claim, means that the call has often lost its worker: take no other calls while it runs.
	Alone bool   `json:"alone,omitempty"`
	Bytes []byte `json:"bytes,omitempty"`
	// Entries answer a recall, newest first. More means that the next did not fit in the message.
	Entries []MemoryEntry `json:"entries,omitempty"`
	More    bool          `json:"more,omitempty"`
}

// Hello is how a worker announces itself, for each agent, when it starts and then three times a lease.
// It is JSON, and the reply is a [Welcome].
type Hello struct {
	Worker  string `json:"worker"` // unique to the process
	Host    string `json:"host,omitempty"`
	Slots   int    `json:"slots"`
	Running int    `json:"running"`
	Leaving bool   `json:"leaving,omitempty"`
}

// Welcome tells a worker that its agent's queue is ready.
type Welcome struct {
	V       int `json:"v"`
	LeaseMS int `json:"leaseMs"`
	// Since is when the queue's consumer was made, by the server's clock. A summon that was stored
	// earlier may have been handed out by an earlier consumer.
	Since Time `json:"since"`
	// Now is the mesh's clock, by which [Summon.Time] is set.
	Now Time `json:"now"`
	// Domain is JetStream's, if it has one. A worker whose own server has another pulls through it.
	Domain string `json:"domain,omitempty"`
	// Refused, in place of all the above but V, is why the agent has no queue. Say hello again.
	Refused string `json:"refused,omitempty"`
}
