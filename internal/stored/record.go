package stored

import (
	"slices"
	"strconv"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Format is the version of a store, of a backup and of a [Record].
const Format = 2

func init() { codec.Quicken(Visit{}, Call{}, Record{}) }

// Record is all that is known of a run: the value of its key in the bucket. Whatever can grow
// without bound is a [schemas.Log] or is held by reference, so the record itself stays small.
type Record struct {
	V       int    `json:"v"`
	ID      string `json:"id"`
	Machine string `json:"machine"`
	// Life sets a tree of runs apart from any other that has had its id, here or on another mesh. Its
	// idempotency keys and its own memory derive from it. A run that began in format 1 has none.
	Life string `json:"life,omitempty"`
	// Outer means that the run is one call to its Machine, a preset, so that the preset's retry applies.
	Outer bool `json:"outer,omitempty"`
	// Catalog pins the definitions: it is the count of the mesh's applies when the run started.
	Catalog uint64  `json:"catalog,omitempty"`
	Parent  *Parent `json:"parent,omitempty"`
	Thread  string  `json:"thread,omitempty"` // empty is the root run's id
	// Submitter names the key that started a root run, if that key may see only its own runs.
	Submitter string `json:"submitter,omitempty"`
	// ForkOf is set in a fork.
	ForkOf *Original `json:"forkOf,omitempty"`
	// Turn decides whose calls go first. A child's is in its Parent.
	Turn Turn `json:"turn,omitempty"`
	// Key is set in a root run whose machine has policy.concurrency, or that has been queued by a pause.
	Key *Key `json:"key,omitempty"`
	// Origin is a digest of the start, by which a repeat is told from another start with the same id.
	// Blobs are too large to digest, and are compared instead.
	Origin      []byte                 `json:"origin,omitempty"`
	OriginBlobs map[string]schemas.Ref `json:"originBlobs,omitempty"`

	Started  schemas.Time `json:"started,omitempty"`
	Updated  schemas.Time `json:"updated,omitempty"`
	Deadline schemas.Time `json:"deadline,omitempty"` // of policy.timeout
	Left     int64        `json:"left,omitempty"`     // microseconds, in place of a Deadline that stands still

	Status schemas.Status `json:"status,omitempty"`
	// Ending is the status that the run will have once its children have ended and its steps are undone.
	Ending schemas.Status `json:"ending,omitempty"`
	// Fate says what becomes of the steps of a run that is ending.
	Fate Fate `json:"fate,omitempty"`
	// Held means that the run has failed and undone nothing. It keeps its key until it is retried or cancelled.
	// A child is held only if it has something to undo, and also if it was stopped by its parent's failure.
	Held      bool         `json:"held,omitempty"`
	HeldSince schemas.Time `json:"heldSince,omitempty"`
	State     string       `json:"state,omitempty"` // empty until the initial state is entered
	Visit     Visit        `json:"visit"`
	Path      schemas.Log  `json:"path,omitempty"` // of state names
	// Visits counts entries to the states that can be entered twice: in all, and since the last answer.
	Visits map[string][2]int `json:"visits,omitempty"`

	Input schemas.Value `json:"input"`
	// Output and Data are from the last finished call. Once the run has completed, Output is its result.
	Output  *schemas.Value           `json:"output,omitempty"`
	Data    *schemas.Value           `json:"data,omitempty"`
	Context map[string]schemas.Value `json:"context,omitempty"` // the present fields
	Writers map[string]string        `json:"writers,omitempty"`
	// PrivateOutput means that Output has gone into a private field, here or in a child.
	PrivateOutput bool `json:"privateOutput,omitempty"`
	// Around has the fields of a child's ancestors that the tools at and beneath it read.
	Around map[string]schemas.Value `json:"around,omitempty"`
	// Error is the last error of any state. It is the run's own only if the run fails.
	Error *schemas.Error `json:"error,omitempty"`
	Usage schemas.Usage  `json:"usage,omitempty"` // with that of the children
	// Spent is the run's own part of Usage, by agent.
	Spent map[string]schemas.Usage `json:"spent,omitempty"`

	// Indexed has the present fields that runs are found by, and Preview, in the first revision, an input
	// that is held by reference. Text in them is cut to [schemas.MaxIndexedBytes].
	Indexed schemas.Fields `json:"indexed,omitempty"`
	Preview string         `json:"preview,omitempty"`
	// Took names the callers' uploads that this revision has made the tree's own.
	Took []string `json:"took,omitempty"`
	// Revived means that the tree has been retried, so that its older values may be in the archive alone.
	Revived bool `json:"revived,omitempty"`

	// Attempts counts the attempts at calls that have gone out, and so numbers them.
	Attempts int    `json:"attempts,omitempty"`
	Calls    []Call `json:"calls,omitempty"`
	// Stopping holds cancelled calls that the run must not end, or undo anything, ahead of.
	Stopping      []Call      `json:"stopping,omitempty"`
	Undos         schemas.Log `json:"saga,omitempty"`   // of Calls that undo, oldest first
	Undone        int         `json:"undone,omitempty"` // compensations that have been started
	Uncompensated []string    `json:"uncompensated,omitempty"`
	// Unfinished holds the Calls that have failed to undo and, with a Run, the children that have ended with some.
	Unfinished schemas.Log `json:"unfinished,omitempty"`
	// Failures holds an Event for each item, branch and undo that has failed for good. So many came before the last retry.
	Failures        schemas.Log `json:"failures,omitempty"`
	FailuresRetried int         `json:"failuresRetried,omitempty"`
	// Quiet is when the agents that were stopping have done so, if the run has not waited for them.
	Quiet schemas.Time `json:"quiet,omitempty"`
	// Holding has the children that are held, until a retry takes each on or has it undone.
	Holding []Call `json:"holding,omitempty"`
	// Words counts the times that a stopping child was told its fate, and so numbers them.
	Words int `json:"words,omitempty"`

	// Purging makes the record a mark: the run and its tree are gone, and all that is stored of them is to be
	// erased. Expired says that retention did it, which leaves the outbox alone.
	Purging bool `json:"purging,omitempty"`
	Expired bool `json:"expired,omitempty"`

	Inbox Place `json:"inbox,omitempty"` // of the last answer that came through the inbox
	// InboxTaken has the sequences of the latest of those that took effect. Of any up to its first, that is not known.
	InboxTaken []uint64 `json:"inboxTaken,omitempty"`
	// Requests holds digests of the last requests that were taken, and OlderRequests the rest: blocks of
	// sorted digests, each larger than the next.
	Requests      []uint64      `json:"requests,omitempty"`
	OlderRequests []schemas.Ref `json:"olderRequests,omitempty"`
	// Passing holds the answers that are on their way to a descendant.
	Passing []Passing `json:"passing,omitempty"`
	Seq     int       `json:"seq,omitempty"` // of the last event
	// Events are those that this revision made.
	Events schemas.Log `json:"events,omitempty"`
}

// Original is the run that a fork was made from. Its start sets it apart from any other that has had its id.
type Original struct {
	Run     string       `json:"run"`
	Started schemas.Time `json:"started"`
}

// Fate is what becomes of an ending run's steps.
type Fate string

// The fates.
const (
	FateUndo  Fate = ""
	FateOpen  Fate = "open" // its parent has yet to say
	FateHold  Fate = "hold"
	FateLeave Fate = "leave" // they stay as they are, and are listed as uncompensated
)

// Overrules reports whether a fate may take the place of another. That goes one way only, so the order in
// which a child is told does not matter.
func (f Fate) Overrules(other Fate) bool {
	order := []Fate{FateOpen, FateHold, FateUndo, FateLeave}
	return slices.Index(order, f) > slices.Index(order, other)
}

// Root is the id of the run at the top of the tree, under which the tree's values are stored.
func (r *Record) Root() string {
	if r.Parent != nil {
		return r.Parent.Root
	}
	return r.ID
}

// Token names one attempt at a call. The start time sets it apart from the tokens of an earlier,
// purged run with the same id.
func (r *Record) Token(c *Call) string {
	return strconv.FormatInt(int64(r.Started), 36) + "-" + strconv.Itoa(c.N)
}

// Parent ties a child run to the call that it answers.
type Parent struct {
	Run      string `json:"run"`
	Root     string `json:"root"`
	Token    string `json:"token"`
	Key      string `json:"key"` // the call's idempotency key
	Depth    int    `json:"depth"`
	Budgeted bool   `json:"budgeted,omitempty"` // some ancestor has a budget
	// Undo means that the call is a compensation, which goes on while its ancestors end.
	Undo bool `json:"undo,omitempty"`
	// Hold means that the parent would be held if it failed.
	Hold bool `json:"hold,omitempty"`
	// Submitter is the root's.
	Submitter string `json:"submitter,omitempty"`
	// Item means that the thread is that of a forEach item, and so is the tree's own.
	Item bool `json:"item,omitempty"`
	// Revived passes on the parent's [Record.Revived].
	Revived bool `json:"revived,omitempty"`
	Turn    Turn `json:"turn,omitempty"`
	// Attach is what the call of a preset has attached.
	Attach []Attached `json:"attach,omitempty"`
}

// Attached is a blob field for a model to see. Blob is nil if it is absent.
type Attached struct {
	Field string       `json:"field"`
	Blob  *schemas.Ref `json:"blob,omitempty"`
}

// Passing ties a request to the descendant that it was first meant for, so that a repeat goes to no other.
type Passing struct {
	Request uint64 `json:"request"` // its digest
	Run     string `json:"run"`
}

// Place is a position in the inbox. A stream that is made anew counts from 1 again, hence Stream.
type Place struct {
	Stream schemas.Time `json:"stream"` // when it was created
	Seq    uint64       `json:"seq"`
}

// IsZero lets encoders leave out an empty place.
func (p Place) IsZero() bool { return p == Place{} }

// Step is how far a visit has come.
type Step int

// The steps of a visit, in order. StepRecover follows any of them after an error.
const (
	StepEnterHook Step = iota
	StepInputHook
	StepBegin
	StepWork
	StepOutputHook
	StepExitHook
	StepRoute
	StepRecover
)

// Visit is one stay in a state. Its number is the length of the path.
type Visit struct {
	Entered schemas.Time `json:"entered,omitempty"`
	// Aged is the time up to which the visit's timed edges are open. It moves only when every answer
	// stamped before it has been seen.
	Aged      schemas.Time `json:"aged,omitempty"`
	Step      Step         `json:"step,omitempty"`
	Entering  bool         `json:"entering,omitempty"`  // onEnter has not run to its end
	Leaving   int          `json:"leaving,omitempty"`   // the edge that is being taken
	Acted     int          `json:"acted,omitempty"`     // the actions of that entry or edge that have run
	Announced bool         `json:"announced,omitempty"` // the waiting event is out
	// Keyed stands for the state and its count of visits in the keys of calls, once a migration has renamed it.
	Keyed string `json:"keyed,omitempty"`

	Answered  []string        `json:"answered,omitempty"`  // user fields
	Exchanges map[string]int  `json:"exchanges,omitempty"` // by agent; nil until the agents are summoned
	Decided   map[string]bool `json:"decided,omitempty"`   // by condition function

	// Before holds what onEnter and the enter hook found in the fields that they changed.
	Before map[string]schemas.Value `json:"before,omitempty"`
	// Found is the last output and data as the visit found them, once its work has replaced them.
	Found *Last `json:"found,omitempty"`
	// Private means that one of the work's outputs has gone into a private field.
	Private bool `json:"private,omitempty"`
	// Unseen holds what was written while a call was out that may replace the field.
	Unseen schemas.Log `json:"unseen,omitempty"`

	// Input and With are what the input hook gave.
	Input *schemas.Value `json:"input,omitempty"`
	With  *schemas.Value `json:"with,omitempty"`

	Total     int         `json:"total,omitempty"` // calls to make; in a loop, at most
	Begun     int         `json:"begun,omitempty"`
	Succeeded int         `json:"succeeded,omitempty"`
	Failed    int         `json:"failed,omitempty"`
	Items     schemas.Log `json:"items,omitempty"`   // of forEach that are yet to begin, last first
	Results   schemas.Log `json:"results,omitempty"` // of a fan-out, as they finished

	// The rest is for a retry. Halt is where the visit stood at its first error.
	Halt    *Halt `json:"halt,omitempty"`
	Retried bool  `json:"retried,omitempty"`
	// Changed names the fields that a retry has changed, until the work has begun again.
	Changed    []string    `json:"changed,omitempty"`
	AllItems   schemas.Log `json:"allItems,omitempty"`   // Items as they were listed
	FirstItems schemas.Log `json:"firstItems,omitempty"` // AllItems as they were at first, if a retry has changed them
	Halted     schemas.Log `json:"halted,omitempty"`     // of Calls to children that failed, or were stopped by the error
	Redo       schemas.Log `json:"redo,omitempty"`       // of Calls of a fan-out that are yet to begin again, last first
	// Asked holds Calls whose Item is a digest of what a finished call was asked, until a retry's values are in place.
	Asked schemas.Log `json:"asked,omitempty"`
	// Again holds Calls that had finished when a retry changed what they are asked. Their Item goes into their keys.
	Again schemas.Log `json:"again,omitempty"`
}

// Last is the output and data of a finished call.
type Last struct {
	Output  *schemas.Value `json:"output,omitempty"`
	Data    *schemas.Value `json:"data,omitempty"`
	Private bool           `json:"private,omitempty"`
}

// RestoreTo makes it a record's last again.
func (l *Last) RestoreTo(r *Record) { r.Output, r.Data, r.PrivateOutput = l.Output, l.Data, l.Private }

// Halt is the part of a [Visit] that an error overwrites.
type Halt struct {
	Step    Step `json:"step,omitempty"`
	Leaving int  `json:"leaving,omitempty"`
	Acted   int  `json:"acted,omitempty"`
}

// Role is what a call is for.
type Role string

// The roles.
const (
	RoleWork      Role = ""
	RoleTurn      Role = "turn" // of an agent in a requires state
	RoleHook      Role = "hook"
	RoleCondition Role = "condition"
	RoleUndo      Role = "undo"
	RoleNeed      Role = "need" // of a suspended call
)

// Call is a call that is open: out with a worker or a child run, or resting, between two attempts or for its needs.
type Call struct {
	N      int    `json:"n,omitempty"` // the attempt's number within the run; 0 while it rests
	Role   Role   `json:"role,omitempty"`
	Callee string `json:"callee"`
	Child  bool   `json:"child,omitempty"` // the callee is a machine
	Run    string `json:"run,omitempty"`   // a child that a retry takes on, in place of a new one
	Index  int    `json:"index,omitempty"` // among the visit's calls
	// Label names the item of a forEach, unless the Input in place does.
	Label string `json:"label,omitempty"`
	// Item goes into the key. It sets the call apart from one that was asked something else in its place.
	Item    string       `json:"item,omitempty"`
	Attempt int          `json:"attempt,omitempty"`
	Sent    schemas.Time `json:"sent,omitempty"`
	// Due is when a rest ends, when a child times out, or when a stopping agent is given up on.
	Due  schemas.Time `json:"due,omitempty"`
	Left int64        `json:"left,omitempty"` // as in [Record]

	// Input is nil when it is the default, which the record already holds.
	Input     *schemas.Value           `json:"input,omitempty"`
	Objective *schemas.Value           `json:"objective,omitempty"`
	With      map[string]schemas.Value `json:"with,omitempty"`
	Turn      int                      `json:"turn,omitempty"`
	Refused   string                   `json:"refused,omitempty"`

	// Hidden has a map of arguments for each of the agent's tools that has a with.
	Hidden     map[string]schemas.Value `json:"hidden,omitempty"`
	Suspension *Suspension              `json:"suspension,omitempty"`
	For        *Use                     `json:"for,omitempty"`

	// Holder is set once a second worker has claimed the attempt, and bars every other.
	Holder   string `json:"holder,omitempty"`
	Released bool   `json:"released,omitempty"` // its last holder gave it back
	Lost     int    `json:"lost,omitempty"`
	Unknown  bool   `json:"unknown,omitempty"` // some attempt may have had its effect
	// Compacted names the last word of a compaction, which its worker may repeat.
	Compacted string `json:"compacted,omitempty"`

	Reported *schemas.Usage `json:"reported,omitempty"` // the total of its current holder or child
	Usage    *schemas.Usage `json:"usage,omitempty"`    // of this attempt, over all holders
	Parked   bool           `json:"parked,omitempty"`   // the child is waiting, or the call is suspended
	ChildSeq int            `json:"childSeq,omitempty"` // of the report that set Parked

	// State and Key are kept by a call that outlives its visit: one that is stopping, or one that undoes.
	State string `json:"state,omitempty"`
	Key   string `json:"key,omitempty"`
	// Deed is what the call undoes. Format 1 has only the Input that is to be sent.
	Deed *Deed `json:"deed,omitempty"`

	// Fate is what a stopping child is told, and Word the number of that telling.
	Fate Fate `json:"fate,omitempty"`
	Word int  `json:"word,omitempty"`
	// Held means that the child was held when it was last heard of. Again has it run its failed undos again.
	Held  bool `json:"held,omitempty"`
	Again bool `json:"again,omitempty"`
}

// Deed is a call that has had its effect, or may have.
type Deed struct {
	Key    string         `json:"key,omitempty"`
	Input  *schemas.Value `json:"input,omitempty"`
	Output *schemas.Value `json:"output,omitempty"` // nil unless it has finished
}

// SmallPrefix begins the id of a value that is kept in the bucket, beside the records of its tree.
const SmallPrefix = "s"
