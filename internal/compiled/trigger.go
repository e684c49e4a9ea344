package compiled

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/spec"
)

// Trigger turns messages into starts or answers. A nil template or expression was not given.
type Trigger struct {
	Name string
	TriggerSource
	When *expr.Expr
	// Answers is set if it answers a run, and not if it starts one.
	Answers bool
	// Run is the id of the run that is started or answered.
	Run           *expr.Template
	Input, Thread *expr.Template
	Where         []Binding
	Submitted     bool
	Set           []Binding
}

// TriggerSource is where a trigger's messages come from: exactly one of its members is not zero.
type TriggerSource struct {
	NATS    spec.NATSSource    `json:"nats,omitzero"`
	Webhook spec.WebhookSource `json:"webhook,omitzero"`
	Event   spec.EventSource   `json:"event,omitzero"`
}

// Trigger returns the named trigger, or nil.
func (m *Machine) Trigger(name string) *Trigger {
	if i := slices.IndexFunc(m.Triggers, func(t *Trigger) bool { return t.Name == name }); i >= 0 {
		return m.Triggers[i]
	}
	return nil
}

// Link is one way in which a run of one machine moves a run of the next: by a call, or through the next one's Trigger.
type Link struct {
	From, To string
	Trigger  *Trigger
}

// Cycle is links that lead from a machine back to it. The first has a trigger.
type Cycle []Link

func (c Cycle) String() string {
	steps := make([]string, len(c))
	for i, link := range c {
		steps[i] = link.From + " calls " + link.To
		if t := link.Trigger; t != nil {
			steps[i] = link.From + "'s " + t.Event.Type + " sets off trigger " + t.Name + " of " + link.To
		}
	}
	return strings.Join(steps, ", and ")
}

// TriggerCycle returns a cycle in which an event could lead to itself without end, or nil. Listeners are the machines
// that have triggers. Find returns any definition, or nil.
func TriggerCycle(listeners []*Machine, find func(name string) *Callee) Cycle {
	var heard []Link
	links, followed := map[string][]Link{}, map[string]bool{}
	for _, m := range listeners {
		for _, t := range m.Triggers {
			if from := t.Event.Machine; from != "" {
				heard = append(heard, Link{from, m.Name, t})
				links[from] = append(links[from], heard[len(heard)-1])
			}
		}
	}
	from := func(name string) []Link {
		if !followed[name] {
			followed[name] = true
			for _, callee := range find(name).Callees() {
				links[name] = append(links[name], Link{From: name, To: callee})
			}
		}
		return links[name]
	}
	for _, first := range heard {
		by := map[string]Link{first.To: first}
		for queue := []string{first.To}; len(queue) > 0; queue = queue[1:] {
			if queue[0] == first.From {
				cycle := Cycle{by[first.From]}
				for cycle[0] != first {
					cycle = slices.Insert(cycle, 0, by[cycle[0].From])
				}
				return cycle
			}
			for _, link := range from(queue[0]) {
				if _, reached := by[link.To]; !reached {
					by[link.To], queue = link, append(queue, link.To)
				}
			}
		}
	}
	return nil
}
