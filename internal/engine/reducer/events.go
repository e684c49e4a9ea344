package reducer

import (
	"cmp"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// note adds an event to the history.
func (r *Fold) note(e schemas.Event) {
	r.Seq++
	if r.events == nil {
		r.events = make([]schemas.Event, 0, 3) // a usual step: written, entered, delegate
	}
	e.State, e.Time, e.Seq = r.State, r.now, r.Seq
	r.events, r.changed = append(r.events, e), true
}

// noteCall adds an event about a call to the history.
func (r *Fold) noteCall(c *stored.Call, e schemas.Event) {
	e.Agent, e.Attempt, e.Usage = c.Callee, c.Attempt, c.Usage
	if e.Type != schemas.EventDelegate && e.Type != schemas.EventStopped {
		e.Trace, r.trace = r.trace, nil
	}
	if c.N != 0 {
		e.Call = r.Token(c)
	}
	switch c.Role {
	case stored.RoleWork:
		placeCall(&e, r.state(), c)
	case stored.RoleUndo:
		e.Undoes = c.State
	case stored.RoleNeed:
		e.Child = c.For.Tool
		if e.Error != nil { // it may quote a hidden argument
			e.Error = new(*e.Error)
			e.Error.Private = true
		}
	}
	r.note(e)
}

// Events returns the events of a record's last revision, as they are published.
func Events(record *stored.Record, load refs.Loader) ([]schemas.Event, error) {
	events, err := refs.ReadLog[schemas.Event](record.Events, load)
	for i := range events {
		e := &events[i]
		e.Time = cmp.Or(e.Time, record.Updated)
		if strings.HasPrefix(e.Call, "-") {
			e.Call = record.Token(&stored.Call{N: AttemptOf(e.Call)})
		}
	}
	return Address(record, events), err
}

// packEvent leaves out what [Events] can tell from the record: the time, and of a token all but its number.
// They would be a tenth of the archive.
func packEvent(record *stored.Record, e *schemas.Event) []byte {
	at, call := e.Time, e.Call
	if at == record.Updated {
		e.Time = 0
	}
	if dash := strings.IndexByte(call, '-'); dash > 0 {
		e.Call = call[dash:]
	}
	packed := codec.Pack(e)
	e.Time, e.Call = at, call
	return packed
}

// Address fills in what events leave to their record.
func Address(record *stored.Record, events []schemas.Event) []schemas.Event {
	for i := range events {
		e := &events[i]
		e.V, e.Run, e.Machine = schemas.Version, record.ID, record.Machine
		if record.Parent != nil {
			e.Parent, e.Root = record.Parent.Run, record.Parent.Root
		}
	}
	return events
}
