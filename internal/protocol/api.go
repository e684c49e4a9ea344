// Package protocol holds the messages that only Stagebell's own Go code makes: the requests of the API, and a
// worker's writes with their replies. Programs in other languages have them as the JSON Schemas of package schemas.
package protocol

import (
	"fmt"

	"github.com/stagebell/stagebell/schemas"
)

// Given holds values for context fields, each in one of three forms.
type Given struct {
	Context schemas.Fields    `json:"context,omitempty"` // typed values
	Text    map[string]string `json:"text,omitempty"`    // read by the field's type
	// Stored were uploaded with put. A packed one is a typed value; any other is text, or a blob's bytes.
	Stored map[string]schemas.Ref `json:"stored,omitempty"`
	// Files says what file the value of a blob field came from.
	Files map[string]Label `json:"files,omitempty"`
}

// Label is what a sender says of a file.
type Label struct {
	Name      string `json:"name,omitempty"`
	MediaType string `json:"mediaType,omitempty"`
}

// StartRequest is the body of the start subject, and of the API's start.
type StartRequest struct {
	Machine string `json:"machine,omitempty"` // on the start subject, the subject names it
	ID      string `json:"id,omitempty"`      // the API needs one, so that a request can be sent twice
	Input   string `json:"input,omitempty"`
	// InputRef replaces an Input that is too large for a message.
	InputRef *schemas.Ref `json:"inputRef,omitempty"`
	Thread   string       `json:"thread,omitempty"`
	// Priority overrides the machine's. The runs of one Batch are one share, unless their machine says otherwise.
	Priority schemas.Priority `json:"priority,omitempty"`
	Batch    string           `json:"batch,omitempty"`
	Given
	// WaitMS holds the API's reply, a [schemas.Run], back until the run ends or this long has passed.
	// Without it the reply has only the id, machine, status and state.
	WaitMS int   `json:"waitMs,omitempty"`
	Until  Until `json:"until,omitempty"`
	// Whole asks for the run as show has it with its input, and for whether the start is a repeat.
	Whole bool `json:"whole,omitempty"`
}

// Started is the reply to a start.
type Started struct {
	*schemas.Run
	Repeat bool `json:"repeat,omitempty"`
}

// AnswerRequest gives user and event fields, all or nothing.
type AnswerRequest struct {
	Run   string `json:"run"`
	Visit int    `json:"visit,omitempty"` // refuse the answer in any other visit
	Who   string `json:"who,omitempty"`   // for the history
	To    string `json:"to,omitempty"`    // the run itself or a descendant, which alone may take it
	Basis string `json:"basis,omitempty"` // refuse the answer unless this is still the run's
	Given
	// Request is unique to this answer. A sender that got no reply sends the same again, with
	// AgeMS, the time since the first try, and the answer is applied once.
	Request string `json:"request,omitempty"`
	AgeMS   int    `json:"ageMs,omitempty"`
}

// RunRequest names a run to show, wait for or cancel.
type RunRequest struct {
	Run string `json:"run"`
	// WaitMS is how long wait holds its reply, a [schemas.Run], back for the run to end.
	WaitMS int   `json:"waitMs,omitempty"`
	Until  Until `json:"until,omitempty"`
	// Seen is that of an earlier wait's reply.
	Seen uint64 `json:"seen,omitempty"`
	// Input asks for the run's input too, in [schemas.Run.Stored].
	Input bool `json:"input,omitempty"`
	// Last asks for the output of its last call there, unless it has completed. A submitter or a model is not given that.
	// With it come [schemas.Run.Basis] and Deadline.
	Last bool `json:"last,omitempty"`
}

// Until is what a wait ends at, besides the run's end.
type Until string

// The ends of a wait.
const (
	UntilParked Until = "parked" // the tree has [schemas.RestParked]
	UntilAsked  Until = "asked"  // the tree needs an answer of a person
	UntilChange Until = "change" // the tree has moved since [RunRequest.Seen]
	// UntilSubmitter outlasts the questions that are for others.
	UntilSubmitter Until = "submitter"
)

// HistoryRequest asks for a page of a run's events, oldest first.
type HistoryRequest struct {
	Run string `json:"run"`
	schemas.PageRequest
	// Brief has an entry of a transcript cut short, if it would come in pieces.
	Brief bool `json:"brief,omitempty"`
}

// PartRequest names one part of a stored value. As the body of get it is JSON, and the reply is the bytes.
// For put it is the JSON of the header [PartHeader], and the body is the bytes.
type PartRequest struct {
	Run  string `json:"run"` // any run of the tree; for put, it may be one that is yet to start
	ID   string `json:"id"`  // for put, see [schemas.UploadPrefix]
	Part int    `json:"part"`
	// The rest is optional, and has a put refused that could only be in vain: Machine is that of a run that
	// is yet to start, Field is what the value is for, and Size is the least that the whole will have.
	Machine string `json:"machine,omitempty"`
	Field   string `json:"field,omitempty"`
	Size    int64  `json:"size,omitempty"`
}

const (
	// PartHeader carries the [PartRequest] of a put.
	PartHeader = "Stagebell-Part"
	// PrincipalHeader says for whom a coordinator passes a request on.
	PrincipalHeader = "Stagebell-Principal"
	// VisitHeader names the visit that an answer on a subject is meant for.
	VisitHeader = "Stagebell-Visit"
)

// CodeHeader is on every API reply that is an [schemas.APIError].
const CodeHeader = "Nats-Service-Error-Code"

// Errorf returns an [*schemas.APIError].
func Errorf(code schemas.Code, format string, args ...any) error {
	return &schemas.APIError{Code: code, Message: fmt.Sprintf(format, args...)}
}

// ListRequest asks for a page of runs, newest first.
type ListRequest struct {
	schemas.Filter
	Oldest bool `json:"oldest,omitempty"` // first
	// Brief leaves out Waiting, which takes longer than all the rest.
	Brief bool `json:"brief,omitempty"`
	// Details adds each run's input and delay, and the listing's moment.
	Details bool `json:"details,omitempty"`
	// Texts adds each run's whole input and output.
	Texts bool `json:"texts,omitempty"`
	schemas.PageRequest
}

// CursorAfter is that of the page of a listing that follows a run.
func CursorAfter(s schemas.Summary) string { return fmt.Sprintf("%d.%s", s.Started, s.ID) }

// UsageRequest asks for a page of [schemas.Total], by key, over the runs that a filter picks and their descendants.
type UsageRequest struct {
	schemas.Filter
	// By is "machine", "agent", "day" or an indexed field.
	By string `json:"by"`
	// Zone is the IANA name of the days' time zone. Without one, they are OffsetSeconds east of UTC.
	Zone          string `json:"zone,omitempty"`
	OffsetSeconds int    `json:"offsetSeconds,omitempty"`
	// Period is a day or a month, whose totals are kept ready. The filter may then name only a machine.
	Period string `json:"period,omitempty"`
	schemas.PageRequest
}

// PauseRequest pauses or resumes an agent or a machine.
type PauseRequest struct {
	Name string `json:"name"`
}
