package stored

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/stagebell/stagebell/schemas"
)

// Turn is a tree's standing among those that wait for the same thing.
type Turn struct {
	// Share is a [Digest]. A root has none if its share is that of its machine.
	Share    uint64           `json:"share,omitempty"`
	Priority schemas.Priority `json:"priority,omitempty"`
	// Keyed means that the root has a key, and Lends that others may have it while the tree waits for people and events.
	Keyed bool `json:"keyed,omitempty"`
	Lends bool `json:"lends,omitempty"`
}

// IsZero lets encoders leave out the usual turn.
func (t Turn) IsZero() bool { return t == Turn{} }

// TurnOf returns that of a record's tree, always with a share.
func TurnOf(record *Record) Turn {
	turn := record.Turn
	if record.Parent != nil {
		turn = record.Parent.Turn
	}
	if turn.Share == 0 {
		turn.Share = Digest("machine", record.Machine)
	}
	return turn
}

// Digest stands for users' text of any length, as the name of a share or a key. It is never 0.
func Digest(kind, text string) uint64 {
	sum := sha256.Sum256([]byte(kind + " " + text))
	return max(binary.BigEndian.Uint64(sum[:])>>1, 1) // of 63 bits, as the other numbers of a head are
}

// Key says whether a run may make calls. A root's is its place in a line. A child's follows its root's, or a pause.
type Key struct {
	Ticket
	// Phase counts the changes of Stand, so that late word of an earlier one is known as that.
	Phase int `json:"phase,omitempty"`
	// Replaced means that the run has been cancelled for a later one.
	Replaced bool `json:"replaced,omitempty"`
	// Below has the newest word from the children that have lent the key.
	Below []Below `json:"below,omitempty"`
}

// Below is where the child of a run's attempt N stands.
type Below struct {
	N     int   `json:"n"`
	Phase int   `json:"phase"`
	Stand Stand `json:"stand"`
}

// Ticket is a place in the line for one key of a machine. The zero value is none.
type Ticket struct {
	// Digest is that of the key's text. With none, the run waits only for its machine to be resumed.
	Digest  uint64  `json:"digest,omitempty"`
	Arrival Arrival `json:"arrival,omitempty"`
	Stand   Stand   `json:"stand,omitempty"`
}

// Arrival is when a run was asked for. Seq, its start's in the inbox, decides between those of one moment.
type Arrival struct {
	Time schemas.Time `json:"time,omitempty"`
	Seq  uint64       `json:"seq,omitempty"`
}

// IsZero lets encoders leave out an empty arrival.
func (a Arrival) IsZero() bool { return a == Arrival{} }

// Stand is where a run is in its line.
type Stand uint8

// The stands.
const (
	Outside  Stand = iota // it has ended
	Queued                // it has yet to begin
	Holds                 // it is under way, or held
	Lent                  // it waits for a person or an event, and another may have its place meanwhile
	Returned              // it has lent its place and needs it again, ahead of all that are Queued
)

// TicketOf returns a record's place in a line, if it has one.
func TicketOf(record *Record) Ticket {
	if k := record.Key; k != nil && (k.Digest != 0 || k.Stand == Queued) {
		return k.Ticket
	}
	return Ticket{}
}
