package protocol

import (
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

func init() { codec.Quicken(Write{}) }

// Op is what a [Write] is for.
type Op string

// The operations on a write subject.
const (
	OpResult  Op = ""        // the call's outcome; also confirms that a cancelled call has stopped
	OpClaim   Op = "claim"   // may I start this summon?
	OpAlive   Op = "alive"   // I am still at it; here is my usage
	OpRelease Op = "release" // I give the call back: I am shutting down or, with an Error, its program has died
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
	Usage schemas.Usage `json:"usage,omitempty"`
	// Again, on a claim, means that another worker may have had this call. A release, or the word that a call
	// has stopped, has it too, and then counts only if that claim was granted.
	Again bool `json:"again,omitempty"`
	// Worker, on a claim or a sign of life, is the name in its hello. Calls that have lost workers are kept apart by it.
	Worker string `json:"worker,omitempty"`
	// Shared, on a claim, means that the worker may be running other calls, and knows [VerdictClear].
	Shared bool `json:"shared,omitempty"`
	// Redelivered, on a claim, means that the queue has handed this summon out before.
	Redelivered bool `json:"redelivered,omitempty"`
	// Gated, on a claim, means that the worker heeds [schemas.Summon.Tools] and [schemas.Summon.Attach].
	Gated bool `json:"gated,omitempty"`

	Output *schemas.Value           `json:"output,omitempty"`
	Data   *schemas.Value           `json:"data,omitempty"`
	Set    map[string]schemas.Value `json:"set,omitempty"`
	// Assign replaces where Set would append or merge. Only a machine's own functions may use it.
	Assign map[string]schemas.Value `json:"assign,omitempty"`
	// Seen is the [schemas.Scope.Seq] of the context that Assign was worked out from. What was added since is kept.
	Seen int `json:"seen,omitempty"`
	// Structured means that the agent could have used Set. Without it, and with no Set, the output of a
	// turn is the value of the first field required from the agent.
	Structured bool           `json:"structured,omitempty"`
	Error      *schemas.Error `json:"error,omitempty"`
	Trace      *schemas.Trace `json:"trace,omitempty"`
	Streamed   *Streamed      `json:"streamed,omitempty"`
	// Needs suspend the call, in place of a result. TookMS is how much of its timeout this holder has used.
	Needs  []schemas.Need `json:"needs,omitempty"`
	TookMS int64          `json:"tookMs,omitempty"`

	ID    string `json:"id,omitempty"`
	Part  int    `json:"part,omitempty"`
	Bytes []byte `json:"bytes,omitempty"`
	// From, on a get, is the root run that holds the value, if that is an earlier one of the call's thread.
	From string `json:"from,omitempty"`

	Memory    *MemoryRequest `json:"memory,omitempty"`
	Compacted *Compacted     `json:"compacted,omitempty"`
}

// Compacted comes with a sign of life, and says that a model's conversation was made smaller. N tells it from its holder's others.
type Compacted struct {
	N   int    `json:"n"`
	How string `json:"how"`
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
	// VerdictClear: the call is to run alone, and is not yours yet. Let the other calls finish, and claim it again
	// without Shared. A worker that dies meanwhile is no loss of this call's.
	VerdictClear Verdict = "clear"
	// VerdictInvalid: the request is wrong, as Reason says, and the call is still open.
	VerdictInvalid Verdict = "invalid"
)

// AloneLeases is how many leases a call may have its worker to itself. One that lasts so long is hardly
// what kills workers, and it may be waiting for another call that only this worker serves.
const AloneLeases = 6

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

// Welcome tells a worker that its agent's queue is ready.
type Welcome struct {
	V       int `json:"v"`
	LeaseMS int `json:"leaseMs"`
	// Since is when the queue's consumer was made, by the server's clock. A summon that was stored
	// earlier may have been handed out by an earlier consumer.
	Since schemas.Time `json:"since"`
	// Now is the mesh's clock, by which [schemas.Summon.Time] is set.
	Now schemas.Time `json:"now"`
	// Domain is JetStream's, if it has one. A worker whose own server has another pulls through it.
	Domain string `json:"domain,omitempty"`
	// Yield tells a worker that is behind to finish its calls and take no more, until a welcome lacks it.
	Yield bool `json:"yield,omitempty"`
	// Direct means that the leader takes an [Offer].
	Direct bool `json:"direct,omitempty"`
	// Refused, in place of all the above but V, is why the agent has no queue. Say hello again.
	Refused string `json:"refused,omitempty"`
}

// EntryRun stands for the run in a cancel subject whose token is the hash of the agent's applied entry. No run has such an id.
const EntryRun = "=entry"

// The headers of the relay for a workflow's key.
const (
	PullerHeader = "Stagebell-Worker" // on a pull: the name in the worker's hello
	AckHeader    = "Stagebell-Ack"    // on a summon, in place of its reply subject
)
