// Package stored holds the forms in which a mesh keeps its runs.
package stored

import (
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// Head is a header on each revision, with enough of the record to list the run, to set its timer, and
// to know whether it has effects to recover. The record is the truth: a revision needs no head.
type Head struct {
	Writer  string // the term that committed it
	Machine string
	State   string
	Status  schemas.Status
	Started schemas.Time
	Due     schemas.Time
	Summons int // that are out
	Flags   Flags
	// Takes has the fields that an answer could give a child now. It is 0 for a root, and if they are not known.
	Takes Names
	// Parent and Root are empty for a root run. A head of format 1 has none of these.
	Life, Parent, Root string
	Ticket             Ticket
}

// Flags are the yes-or-no part of a [Head].
type Flags uint16

// The flags.
const (
	HasChildren Flags = 1 << iota // that are running or stopping
	HasParent
	Announces // its events include one for the outbox
	Asks      // a person may answer it now, whatever else it waits for
	Purging
	Ending  // or it has ended
	Undo    // it is a compensation
	Listens // a person or another system may answer it now
	Took    // the revision has taken uploads
	Waits   // its events include a waiting one
	Carries // the revision carries values
)

// HeadHeader is the name of the header.
const HeadHeader = "Stagebell-1"

// HeadOf fills in all that follows from a record alone.
func HeadOf(record *Record) Head {
	h := Head{Machine: record.Machine, State: record.State, Status: record.Status, Started: record.Started, Life: record.Life, Ticket: TicketOf(record)}
	if parent := record.Parent; parent != nil {
		h.Parent, h.Root = parent.Run, parent.Root
		h.Flags.Set(HasParent, true)
		h.Flags.Set(Undo, parent.Undo)
	}
	h.Flags.Set(Purging, record.Purging)
	h.Flags.Set(Took, record.Took != nil)
	h.Flags.Set(Ending, record.Ending != "")
	for i := range record.Calls {
		if c := &record.Calls[i]; c.N != 0 && c.Child {
			h.Flags |= HasChildren
		} else if c.N != 0 {
			h.Summons++
		}
	}
	for i := range record.Stopping {
		h.Flags.Set(HasChildren, record.Stopping[i].Child)
	}
	return h
}

// Set raises a flag if it holds.
func (f *Flags) Set(flag Flags, holds bool) {
	if holds {
		*f |= flag
	}
}

// Has reports whether any of some flags is up.
func (f Flags) Has(flags Flags) bool { return f&flags != 0 }

// Busy reports whether the run waits for something that a lost message could hold up.
func (h Head) Busy() bool { return h.Summons > 0 || h.Flags.Has(HasChildren) }

// Lives reports whether the run must stay in the bucket: it has not ended, or is held and keeps its key.
func (h Head) Lives() bool { return !h.Status.Ended() || h.Ticket.Stand == Holds }

func (h Head) String() string {
	b := make([]byte, 0, 128)
	for _, text := range [...]string{h.Writer, h.Machine, h.State, string(h.Status)} {
		b = append(append(b, text...), ',')
	}
	for _, n := range [...]int64{int64(h.Started), int64(h.Due), int64(h.Summons), int64(h.Takes)<<16 | int64(h.Flags)} {
		b = append(strconv.AppendInt(b, n, 36), ',')
	}
	b = append(b, h.Life...)
	if h.Parent != "" || h.Root != "" || h.Ticket != (Ticket{}) {
		b = append(append(append(append(b, ','), h.Parent...), ','), h.Root...)
	}
	if t := h.Ticket; t != (Ticket{}) {
		for _, n := range [...]uint64{t.Digest, uint64(t.Arrival.Time), t.Arrival.Seq, uint64(t.Stand)} {
			b = strconv.AppendUint(append(b, ','), n, 36)
		}
	}
	return string(b)
}

// ParseHead is the inverse of [Head.String].
func ParseHead(text string) (h Head, ok bool) {
	next := func() (part string) {
		part, text, _ = strings.Cut(text, ",")
		return part
	}
	ok = true
	number := func() int64 {
		n, err := strconv.ParseInt(next(), 36, 64)
		ok = ok && err == nil && n >= 0
		return n
	}
	h = Head{
		Writer: next(), Machine: next(), State: next(), Status: schemas.Status(next()),
		Started: schemas.Time(number()), Due: schemas.Time(number()), Summons: int(number()),
	}
	bits := number()
	h.Flags, h.Takes = Flags(bits), Names(bits>>16)
	h.Life, h.Parent, h.Root = next(), next(), next()
	if text != "" {
		h.Ticket = Ticket{uint64(number()), Arrival{schemas.Time(number()), uint64(number())}, Stand(number())}
	}
	if !ok || h.Ticket.Stand > Returned {
		return Head{}, false
	}
	return h, true
}
