package graph

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// addTriggers draws each with an edge to the state that it starts a run in, or to those that it answers.
func (p *picture) addTriggers(m *machine.Machine, index map[*compiled.State]int) {
	for _, t := range m.Triggers {
		from := len(p.nodes)
		p.nodes = append(p.nodes, node{name: t.Name, role: roleTrigger, lines: describeTrigger(m, t)})
		if !t.Answers {
			p.edges = append(p.edges, edge{from: from, to: index[m.Initial], cause: causeMessage, lines: wrap(toneDetail, "starts")})
			continue
		}
		for _, s := range m.States {
			var fields []string
			for _, r := range s.Requires {
				if r.From == schemas.FromEvent && slices.ContainsFunc(t.Set, func(b compiled.Binding) bool { return b.Name == r.Field.Name }) {
					fields = append(fields, r.Field.Name)
				}
			}
			if fields != nil {
				p.edges = append(p.edges, edge{from: from, to: index[s], cause: causeMessage, lines: wrap(toneDetail, "gives "+strings.Join(fields, ", "))})
			}
		}
	}
}

func describeTrigger(m *machine.Machine, t *compiled.Trigger) []line {
	var l label
	l.add(toneName, "%s", t.Name)
	switch {
	case t.Webhook.Verify != "":
		l.add(toneText, "%s webhook", t.Webhook.Verify)
		l.add(toneDetail, "/hooks/%s/%s", m.Name, t.Name)
	case t.Event.Machine != "":
		l.add(toneText, "%s of %s", t.Event.Type, t.Event.Machine)
	default:
		l.add(toneText, "stream %s", t.NATS.Stream)
		l.add(toneDetail, "%s", t.NATS.Subject)
	}
	if t.When != nil {
		l.add(toneDetail, "when %s", t.When)
	}
	for _, b := range t.Where {
		l.add(toneDetail, "found by %s", b.Name)
	}
	return l
}
