package kvcontext

import (
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// Head is a header on each revision, with enough of the record to list the run, to set its timer, and
// to know whether it has effects to recover. The record is the truth: a revision needs no head.
type Head struct {
	Writer  string // the coordinator's term that committed it
	Machine string
	State   string
	Status  schemas.Status
	Started schemas.Time
	Due     schemas.Time
	Summons int // that are out
	Flags   Flags
}

// Flags are the yes-or-no part of a [Head].
type Flags uint8

// The flags.
const (
	HasChildren Flags = 1 << iota // that are running or stopping
	HasParent
	Announces // its events include one for the outbox
	Asks      // a person may answer it now, whatever else it waits for
	Purging
)

// The name has the format's version: a release that does not know it reads the record instead.
const headHeader = "Stagebell-1"

// HeadOf summarises a record.
func HeadOf(record *schemas.Record, due schemas.Time) Head {
	h := Head{Machine: record.Machine, State: record.State, Status: record.Status, Started: record.Started, Due: due}
	if record.Parent != nil {
		h.Flags |= HasParent
	}
	if record.Purging {
		h.Flags |= Purging
	}
	for i := range record.Calls {
		if c := &record.Calls[i]; c.N != 0 && c.Child {
			h.Flags |= HasChildren
		} else if c.N != 0 {
			h.Summons++
		}
	}
	for i := range record.Stopping {
		if record.Stopping[i].Child {
			h.Flags |= HasChildren
		}
	}
	return h
}

// Busy reports whether the run waits for something that a lost message could hold up.
func (h Head) Busy() bool { return h.Summons > 0 || h.Flags&(HasChildren|Purging) != 0 }

func (h Head) String() string {
	b := make([]byte, 0, 128)
	for _, text := range [...]string{h.Writer, h.Machine, h.State, string(h.Status)} {
		b = append(append(b, text...), ',')
	}
	for _, n := range [...]int64{int64(h.Started), int64(h.Due), int64(h.Summons), int64(h.Flags)} {
		b = append(strconv.AppendInt(b, n, 36), ',')
	}
	return string(b[:len(b)-1])
}

func parseHead(text string) (h Head, ok bool) {
	var texts [4]string
	var numbers [4]int64
	for i := range texts {
		texts[i], text, _ = strings.Cut(text, ",")
	}
	for i := range numbers {
		var digits string
		var err error
		digits, text, _ = strings.Cut(text, ",")
		if numbers[i], err = strconv.ParseInt(digits, 36, 64); err != nil || numbers[i] < 0 {
			return Head{}, false
		}
	}
	return Head{
		Writer: texts[0], Machine: texts[1], State: texts[2], Status: schemas.Status(texts[3]),
		Started: schemas.Time(numbers[0]), Due: schemas.Time(numbers[1]), Summons: int(numbers[2]), Flags: Flags(numbers[3]),
	}, true
}
