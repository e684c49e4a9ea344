package runs

import "github.com/stagebell/stagebell/internal/stored"

type asking struct {
	machine string
	ticket  stored.Ticket
}

// ask is for [engine.Moment].
func (a *actor) ask(machine string, ticket *stored.Ticket, arrival stored.Arrival) (granted bool, err error) {
	if ticket.Arrival.IsZero() && arrival.IsZero() && len(a.asked) > 0 { // a step that is taken again keeps its place
		arrival = a.asked[len(a.asked)-1].ticket.Arrival
	}
	granted, err = a.parts.Admission.Keys.Ask(machine, a.run.ID, ticket, arrival)
	a.asked = append(a.asked, asking{machine, *ticket})
	return granted, err
}

// recall is for [engine.Moment].
func (a *actor) recall(attempt int) bool {
	recalled := a.parts.Admission.Calls.Recall(a.run.ID, attempt)
	if recalled {
		a.recalled = append(a.recalled, attempt)
	}
	return recalled
}

// mendAdmission takes back what admission was told by steps that have come to nothing.
func (a *actor) mendAdmission() {
	if a.recalled != nil {
		a.recalled = nil
		a.parts.Admission.Recover(false, a.run.ID)
	}
	for _, asked := range a.asked {
		a.parts.Admission.Keys.Drop(asked.machine, a.run.ID, asked.ticket, a.parts.Table.Ticket(a.run.ID))
	}
	a.asked = nil
}
