package schemas

import (
	"encoding/json"
	"errors"
)

// Status is where a run stands.
type Status string

// The statuses.
const (
	StatusQueued    Status = "queued" // for a key of policy.concurrency, or until its machine is resumed
	StatusRunning   Status = "running"
	StatusWaiting   Status = "waiting" // for people, events or timers only, here and in every child
	StatusCompleted Status = "completed"
	StatusFailed    Status = "failed"
	StatusCancelled Status = "cancelled"
)

// Ended reports whether the run has come to its end.
func (s Status) Ended() bool {
	return s == StatusCompleted || s == StatusFailed || s == StatusCancelled
}

// From is who writes a required field.
type From string

// The writers.
const (
	FromAgent From = "agent"
	FromUser  From = "user"
	FromEvent From = "event"
	// FromSubmitter is like FromUser, but the submitter of the root run may answer too.
	FromSubmitter From = "submitter"
)

// Run is a run as its users see it.
type Run struct {
	ID      string   `json:"id"`
	Machine string   `json:"machine"`
	Status  Status   `json:"status"`
	State   string   `json:"state"`
	Path    []string `json:"path"`
	Output  *string  `json:"output"`
	// OutputBlob is set when the result is a blob. Output then has its content only if that is text.
	OutputBlob *Blob     `json:"outputBlob,omitempty"`
	Context    Fields    `json:"context"` // the present fields
	Waiting    []Waiting `json:"waiting"` // what it and its descendants wait for
	// Correctable has the optional fields of people, here and in descendants, that have a value and take another.
	// No run waits for those.
	Correctable []Waiting `json:"correctable,omitempty"`
	Error       *Error    `json:"error,omitempty"`

	// Undoing is the status that the run will have once its children have stopped and its steps are undone.
	Undoing Status `json:"undoing,omitempty"`
	// Held means that the run has failed, and has undone nothing, since its policy.onFailure is hold.
	Held bool `json:"held,omitempty"`
	// HasUncompensated means that the run has ended with steps in its tree that are not undone, which a retry with
	// Undo takes on. Its error lists only its own.
	HasUncompensated bool     `json:"hasUncompensated,omitempty"`
	Priority         Priority `json:"priority,omitempty"`
	// Delay is what keeps a queued run from going on. Behind names some of the runs that have its key.
	Delay  Delay    `json:"delay,omitempty"`
	Behind []string `json:"behind,omitempty"`
	// Rest is set if nothing in the tree will move by itself within a minute.
	Rest Rest `json:"rest,omitempty"`
	// Partial means that the tree is too wide to list: Waiting and Due cover only the nearest descendants.
	Partial bool `json:"partial,omitempty"`
	// Progress is set while the run is in a state that makes several calls.
	Progress Progress `json:"progress,omitzero"`

	Writers  map[string]string `json:"writers,omitempty"` // who wrote each field
	Blobs    []string          `json:"blobs,omitempty"`   // the fields of Context that are blobs
	Due      Time              `json:"due,omitempty"`     // the next timer, of it or a descendant
	Revision int               `json:"revision,omitempty"`
	Catalog  uint64            `json:"catalog,omitempty"` // the count of the mesh's applies when the run started
	// Outer means that the run is one call to Machine, a preset with a retry, and each attempt is a child.
	Outer   bool   `json:"outer,omitempty"`
	Parent  string `json:"parent,omitempty"`
	Root    string `json:"root,omitempty"`
	Thread  string `json:"thread,omitempty"`
	Started Time   `json:"started,omitempty"`
	Updated Time   `json:"updated,omitempty"`
	Usage   Usage  `json:"usage,omitzero"`

	// Basis and Deadline are set only by the Go client's Peek, if the run itself asks a person. Basis changes with the
	// visit and with any value, and an answer may name it. Deadline is the first timer that may end the wait, here or above.
	Basis    string `json:"basis,omitempty"`
	Deadline Time   `json:"deadline,omitempty"`

	// Seen is for the next wait, which can then end as soon as the tree has moved.
	Seen uint64 `json:"seen,omitempty"`
	// Stored holds what did not fit in the reply, under the keys "path", "output" and "context.F".
	// The Go client loads these, and clears it. The run's input, if it was asked for, is under "input".
	Stored map[string]Value `json:"stored,omitempty"`
}

// Rest says what a tree of runs that is at rest waits for.
type Rest string

// The kinds of rest.
const (
	RestAsleep   Rest = "asleep"   // a timer, and nothing else
	RestParked   Rest = "parked"   // people or other systems
	RestUnserved Rest = "unserved" // an agent that no worker serves, and perhaps those too
)

// Waiting is one thing that a run waits for: a field, or with no Field, the result of calls to an agent.
type Waiting struct {
	Run      string   `json:"run"`
	Visit    int      `json:"visit"`
	Field    string   `json:"field,omitempty"`
	From     From     `json:"from"`
	Type     Type     `json:"type,omitempty"`
	Label    string   `json:"label,omitempty"`
	Values   []string `json:"values,omitempty"`
	Optional bool     `json:"optional,omitempty"`
	// Schema is the JSON Schema, if there is one, that the field must fit, or the arguments of an approval.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Value is the present one of a field in [Run.Correctable], unless that is large.
	Value json.RawMessage `json:"value,omitempty"`
	// Tool and Arguments are what an approval is for.
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	State     string          `json:"state"`
	Since     Time            `json:"since"`
	Agent     string          `json:"agent,omitempty"`
	Calls     int             `json:"calls,omitempty"`    // out to Agent
	Unserved  bool            `json:"unserved,omitempty"` // no worker serves Agent
	// Queued counts those of the Calls that no worker has been offered yet, and Delay says why.
	Queued int   `json:"queued,omitempty"`
	Delay  Delay `json:"delay,omitempty"`
}

// Progress counts the calls of one state. A loop may end before it reaches Total.
type Progress struct {
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Total     int `json:"total"`
}

// PageRequest asks for one page. The coordinator may return fewer items than Limit.
type PageRequest struct {
	Limit  int    `json:"limit,omitempty"`
	Cursor string `json:"cursor,omitempty"` // the Next of the page before
}

// Page is part of a longer answer.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"` // empty on the last page
}

// Refusal is an inbox message that could not be applied.
type Refusal struct {
	V       int    `json:"v"`
	Time    Time   `json:"time"`
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
	Run     string `json:"run,omitempty"`
	Machine string `json:"machine,omitempty"`
	Body    []byte `json:"body"`
}

// Code classifies an API error.
type Code string

// The codes. Only after CodeUnavailable is it worth sending the same request again.
const (
	CodeInvalid     Code = "invalid"
	CodeNotFound    Code = "not_found"
	CodeRefused     Code = "refused"
	CodeUnavailable Code = "unavailable"
)

// APIError is the reply to a request that was not carried out.
type APIError struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Fields says what is wrong with each value that does not fit, by its field, or for an approval as "arguments.NAME".
	Fields map[string]string `json:"fields,omitempty"`
}

func (e *APIError) Error() string { return e.Message }

// CodeOf returns the code of an [*APIError], however it is wrapped, and "" for any other error.
func CodeOf(err error) Code {
	if coded, ok := errors.AsType[*APIError](err); ok {
		return coded.Code
	}
	return ""
}
