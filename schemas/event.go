package schemas

import (
	"encoding/json"
)

// EventType is the last token of an event's subject. An emit action brings a type of its own.
type EventType string

// The events that every run can have.
const (
	EventStarted      EventType = "started"
	EventEntered      EventType = "entered"      // State, From, Visit
	EventDelegate     EventType = "delegate"     // a call went out: Agent, Call, Child, Index, Attempt, ChildRun
	EventWritten      EventType = "written"      // a call's result or an answer was taken: Agent or By, Fields
	EventDecided      EventType = "decided"      // a condition's verdict was recorded: Agent, Holds
	EventWaiting      EventType = "waiting"      // for the Fields of people and other systems, or until Due; with Call, that is suspended
	EventRetrying     EventType = "retrying"     // an attempt failed with Error; the next goes out at Due
	EventLost         EventType = "lost"         // a call's worker went silent, and another has taken it
	EventCompacted    EventType = "compacted"    // an Agent has made its conversation smaller: Reason. An emit action may use the word too.
	EventErrored      EventType = "errored"      // a call failed for good, or a state failed: Error
	EventStopped      EventType = "stopped"      // a call was cancelled
	EventRefused      EventType = "refused"      // a message changed nothing: Reason
	EventCompensating EventType = "compensating" // the run is ending, and undoes its steps first
	EventRepaired     EventType = "repaired"     // an operator retried, forked or migrated the run, or cancelled a held one: Reason
	EventCompleted    EventType = "completed"
	EventFailed       EventType = "failed"
	EventCancelled    EventType = "cancelled"
)

// The types that a [Token] has among events. They are in no history.
const (
	EventToken EventType = "token"
	EventReset EventType = "reset"
	EventTool  EventType = "tool"
)

// The values of [Token.Phase].
const (
	ToolBegan  = "began"
	ToolEnded  = "ended"
	ToolFailed = "failed"
)

// Ending reports whether an event of this type is a run's last step.
func (t EventType) Ending() bool {
	return t == EventCompleted || t == EventFailed || t == EventCancelled
}

// Event is one thing that happened to a run. Events name fields, and only a run's history shows their values.
type Event struct {
	// V, Run, Machine, Root and Parent are not stored with the event: they are the record's.
	V       int       `json:"v,omitempty"`
	Type    EventType `json:"type"`
	Run     string    `json:"run,omitempty"`
	Machine string    `json:"machine,omitempty"`
	Root    string    `json:"root,omitempty"`   // of a child run
	Parent  string    `json:"parent,omitempty"` // of a child run
	State   string    `json:"state"`
	Time    Time      `json:"time" msgpack:"time,omitempty"`
	// Seq counts a run's events from 1. It is 0 for the refusal of a message that reached no live run.
	Seq int `json:"seq"`

	From  string `json:"from,omitempty"`  // the state that was left or, of a migration, its name before
	Edge  int    `json:"edge,omitempty"`  // the ID of the edge that was taken out of From
	Visit int    `json:"visit,omitempty"` // the run's count of entries to any state

	Agent    string `json:"agent,omitempty"`    // the agent or machine that is called
	Call     string `json:"call,omitempty"`     // the attempt's token
	Child    string `json:"child,omitempty"`    // the sub-agent's own id, or the branch's name
	Index    *int   `json:"index,omitempty"`    // of the stage, branch, item or iteration, from 0
	Attempt  int    `json:"attempt,omitempty"`  // from 1
	ChildRun string `json:"childRun,omitempty"` // when the callee is a machine
	Resumed  bool   `json:"resumed,omitempty"`  // the attempt was suspended, and goes on under this token
	Undoes   string `json:"undoes,omitempty"`   // the state that this call compensates

	// Item, only in a history, is the name, title, id, path or url of a forEach's item, or else the item, in 80 bytes.
	// Label is how the mesh keeps it, and is never sent.
	Item  string `json:"item,omitempty"`
	Label string `json:"-" msgpack:"label,omitempty"`

	By      string   `json:"by,omitempty"` // "user" or "event"
	Fields  []string `json:"fields,omitempty"`
	Holds   *bool    `json:"holds,omitempty"`
	Request string   `json:"request,omitempty"` // the id of the answer
	User    string   `json:"user,omitempty"`    // the name of the key that the answer came with
	Who     string   `json:"who,omitempty"`     // as the answer's sender has put it
	Usage   *Usage   `json:"usage,omitempty"`
	Trace   *Trace   `json:"trace,omitempty"`

	// Values has what was written to Fields: of a list or a map that has grown, what was added, and for a field
	// that was cleared, null. Stored has those that are too large to be there.
	Values Fields           `json:"values,omitempty"`
	Stored map[string]Value `json:"stored,omitempty"`
	// Written is how the mesh keeps both. It is never sent.
	Written map[string]Value `json:"-" msgpack:"written,omitempty"`

	// Streamed, in the event of a result, is the last [Token.Sum] of the call. Text is what it adds up to, and is never sent.
	Streamed *uint32 `json:"streamed,omitempty"`
	Text     *Value  `json:"-" msgpack:"text,omitempty"`

	Held   bool            `json:"held,omitempty"` // the run has ended, and has undone nothing
	Due    Time            `json:"due,omitempty"`
	Reason string          `json:"reason,omitempty"`
	Error  *Error          `json:"error,omitempty"`
	Output *string         `json:"output,omitempty"` // of a completed run, unless it is held by reference
	Data   json.RawMessage `json:"data,omitempty"`   // of an emit action
	// Private means that Output has gone into a private field. It is never sent.
	Private bool `json:"-" msgpack:"private,omitempty"`
}

// Token is a piece of a call's output as it streams. With Reset or Tool it has no Text.
type Token struct {
	V       int    `json:"v"`
	Run     string `json:"run"`
	Root    string `json:"root,omitempty"` // of a child run
	Machine string `json:"machine"`
	State   string `json:"state"`
	Agent   string `json:"agent"`
	Call    string `json:"call"` // as in the attempt's events
	Text    string `json:"text"` // is added to the call's

	// Reset, if it is set, is the call's whole text from now on.
	Reset *string `json:"reset,omitempty"`
	// More goes on with a Reset that is too long for one message. A client gives it as Text.
	More string `json:"more,omitempty"`
	// Sum is the CRC-32 of the call's whole text, this piece included. A client has checked it, and leaves it out.
	Sum uint32 `json:"sum,omitempty"`

	// Tool names one that the call uses. Use is the model's id for that, and Phase is [ToolBegan], [ToolEnded] or [ToolFailed].
	Tool  string `json:"tool,omitempty"`
	Use   string `json:"use,omitempty"`
	Phase string `json:"phase,omitempty"`
}

// Trace is what a worker wants the history to say about how it answered.
type Trace struct {
	Version string   `json:"version,omitempty"` // of the agent's definition
	Tools   []string `json:"tools,omitempty"`   // that were called, in order
	// Fallbacks are the models that answered in place of the agent's own.
	Fallbacks []string `json:"fallbacks,omitempty"`
}
