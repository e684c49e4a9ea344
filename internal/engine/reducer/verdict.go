package reducer

import "errors"

// Message is something that happens to a run.
type Message interface{ apply(*Fold) Verdict }

// Verdict is what came of a message. The zero value says that it was taken.
type Verdict struct {
	Outcome Outcome
	// Reason says in words why it was not taken.
	Reason error
}

// Outcome is the kind of a [Verdict].
type Outcome uint8

// The outcomes.
const (
	// Taken is also the outcome for a repeat of a message that was taken.
	Taken Outcome = iota
	// Refused means that the message has changed nothing but the history. Timers that were due before an answer still fire.
	Refused
	// NoRun means that the run does not exist, or has been purged.
	NoRun
	// Closed means that nobody wants the call's work any more. The message itself may be what closed it.
	Closed
	// Held means that another worker has the call.
	Held
	// Foreign means that the call went to another agent.
	Foreign
	// Later means that a claim or a sign of life must be sent again.
	Later
	// PassedOn means that an answer is for a descendant.
	PassedOn
)

// The reasons that need no words of their own.
var (
	ErrNoRun  = errors.New("no such run")
	ErrClosed = errors.New("the call is closed")
	ErrHeld   = errors.New("another worker holds the call")
)

// Refusal is a reason to refuse a message that shows only once the record has changed. [Fold.Close] returns it, and
// the revision is void.
type Refusal struct{ Cause error }

func (r Refusal) Error() string { return r.Cause.Error() }

// Refuse is the verdict for a reason. With no reason, the message is taken.
func Refuse(reason error) Verdict {
	if reason == nil {
		return Verdict{}
	}
	return Verdict{Refused, reason}
}
