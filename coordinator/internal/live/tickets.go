package live

import (
	"unique"

	"github.com/stagebell/stagebell/internal/stored"
)

type ticket struct {
	stored.Ticket
	machine unique.Handle[string]
}

// Moves hears of each change of a run's ticket, in order. It is called with the table locked.
type Moves func(machine, run string, from, to stored.Ticket)

// Tell sets who hears of tickets, before the table is used.
func (t *Table) Tell(moves Moves) { t.moves = moves }

func (t *Table) setTicket(r *row, machine string, to stored.Ticket) {
	var from stored.Ticket
	if r.ticket != nil {
		from, machine = r.ticket.Ticket, r.ticket.machine.Value()
	}
	if from == to {
		return
	}
	r.ticket = nil
	if to != (stored.Ticket{}) {
		r.ticket = &ticket{to, unique.Make(machine)}
	}
	t.moves(machine, r.id, from, to)
}

// Ticket returns that of a run's newest revision.
func (t *Table) Ticket(run string) stored.Ticket {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.rows[run]; r != nil && r.ticket != nil {
		return r.ticket.Ticket
	}
	return stored.Ticket{}
}
