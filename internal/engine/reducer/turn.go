package reducer

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// absent lists the state's required fields that have no value: those of one agent, or with no agent, all.
func (r *Run) absent(s *compiled.State, agent string) (names []string) {
	for _, q := range s.Requires {
		if q.Required && (agent == "" || q.Agent == agent) && !r.present(q.Field.Name) {
			names = append(names, q.Field.Name)
		}
	}
	return names
}

// openFields lists what the state still expects of people and other systems.
func (r *Run) openFields() (open []compiled.Requirement) {
	for _, q := range r.required() {
		absent := !r.present(q.Field.Name)
		if spec.Person(q.From) && absent && !slices.Contains(r.Visit.Answered, q.Field.Name) ||
			q.From == schemas.FromEvent && (absent || fieldtype.Collects(q.Field.Type)) {
			open = append(open, q)
		}
	}
	return open
}

// required returns the state's requirements for as long as they can be answered.
func (r *Run) required() []compiled.Requirement {
	s := r.state()
	if s == nil || !r.live() || r.Visit.Step < stored.StepWork || r.Visit.Step == stored.StepRecover || r.Visit.Leaving != 0 {
		return nil
	}
	return s.Requires
}

// summonAgents gives a first turn to each agent that has an absent field.
func (r *Fold) summonAgents(s *compiled.State) *schemas.Error {
	r.changed = true
	if r.Visit.Exchanges == nil {
		r.Visit.Exchanges = map[string]int{"": 0}
	}
	for _, q := range s.Requires {
		if _, summoned := r.Visit.Exchanges[q.Agent]; q.From == schemas.FromAgent && !summoned && !r.present(q.Field.Name) {
			r.Visit.Exchanges[q.Agent] = 0
			if err := r.openTurn(s, stored.Call{Callee: q.Agent, Turn: 1}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Fold) openTurn(s *compiled.State, c stored.Call) *schemas.Error {
	seen, inline := scope{Run: r.Run}, inlineFor(len(s.Requires))
	var err error
	if c.Objective, err = seen.expand(s.Description, inline); err != nil {
		return asError(schemas.KindExpression, err)
	}
	if r.Visit.Input == nil {
		if c.Input, err = seen.expand(s.Input, inline); err != nil {
			return asError(schemas.KindExpression, err)
		}
	}
	c.Role = stored.RoleTurn
	return r.openChecked(c)
}

// exchanged counts exchanges for an agent and, under the empty name, for the visit.
func (r *Fold) exchanged(agent string, n int) {
	if r.Visit.Exchanges != nil {
		r.Visit.Exchanges[agent] += n
		r.Visit.Exchanges[""] += n
	}
}

// exchangesLeft returns what the tighter limit still allows an agent, with that limit's name and size.
func (r *Run) exchangesLeft(agent string) (left int, setting string, limit int) {
	policy := r.machine.Policy
	own, all := policy.MaxExchangesPerAgentPerStage-r.Visit.Exchanges[agent], policy.MaxExchangesPerStage-r.Visit.Exchanges[""]
	if own <= all {
		return own, "maxExchangesPerAgentPerStage", policy.MaxExchangesPerAgentPerStage
	}
	return all, "maxExchangesPerStage", policy.MaxExchangesPerStage
}

// turnEnded takes an agent's write, all or nothing, and summons it again if that was not enough.
func (r *Fold) turnEnded(c stored.Call, o outcome) *schemas.Error {
	s := r.state()
	changes, refusal := r.writes(&c, o)
	if fields := r.writable(&c); refusal == nil && !o.structured && len(o.set)+len(o.assign) == 0 && len(fields) > 0 {
		var first change
		first, refusal = r.write(fields[0], Offer{Value: o.output, Text: true})
		changes = append(changes, first)
	}
	var why string
	if refusal == nil {
		r.noteCall(&c, r.written(c.Callee, changes...))
		r.reconsider()
	} else {
		why = "The write was refused, and none of it was stored: " + codec.Cut(refusal.Error(), 1000) + "."
		r.noteCall(&c, schemas.Event{Type: schemas.EventRefused, Reason: why})
	}
	absent := strings.Join(r.absent(s, c.Callee), ", ")
	if absent != "" {
		why = strings.TrimSpace(why + " Required and still absent (blank counts as absent): " + absent + ".")
		if r.Visit.Step == stored.StepRoute {
			r.Visit.Step = stored.StepWork
		}
	}
	if why == "" {
		return nil
	}
	if left, setting, limit := r.exchangesLeft(c.Callee); left <= 0 {
		err := errorOf(schemas.KindExchangeLimit, "%s has used up the %d exchanges of policy.%s in state %s. %s",
			c.Callee, limit, setting, s.Name, why)
		err.Private = r.writesPrivate(&c)
		return err
	}
	return r.openTurn(s, stored.Call{Callee: c.Callee, Turn: c.Turn + 1, Refused: why})
}
