package live

import "github.com/stagebell/stagebell/internal/stored"

// Line names the line for one key of a machine.
type Line struct {
	Machine string
	Digest  uint64
}

// Place is a run in a line. Each row has one within it, so that a line takes only a pointer for each of its runs.
// The table sets Run, and [Moves] the rest.
type Place struct {
	Run  string
	Line *Line // nil for none
	stored.Arrival
	// Stand is as the run's newest revision has it, and is Outside until there is one.
	Stand stored.Stand
	// Replaced means that the run has been told to give way to a later one. The table never reads it.
	Replaced bool
}

// Ticket returns the ticket that the place was last moved to.
func (p *Place) Ticket() stored.Ticket {
	if p.Line == nil {
		return stored.Ticket{}
	}
	return stored.Ticket{Digest: p.Line.Digest, Arrival: p.Arrival, Stand: p.Stand}
}

// Moves hears of each change of a run's ticket, in order, and makes its place agree. It is called with the table locked.
// Machine is empty if the run has gone.
type Moves func(p *Place, machine string, to stored.Ticket)

// Tell sets who hears of tickets, before the table is used.
func (t *Table) Tell(moves Moves) { t.moves = moves }

func (t *Table) setTicket(r *row, machine string, to stored.Ticket) {
	if r.place.Ticket() != to {
		t.moves(&r.place, machine, to)
	}
}

// Ticket returns that of a run's newest revision.
func (t *Table) Ticket(run string) stored.Ticket {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.rows[run]; r != nil {
		return r.place.Ticket()
	}
	return stored.Ticket{}
}
