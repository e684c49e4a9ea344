package catalog

import (
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Triggers is those of one version. It never changes.
type Triggers struct {
	// Machines has every machine that has ever had one.
	Machines []string
	// Listeners has those on events, by the machine that they hear.
	Listeners map[string][]Trigger
	// Readers are those on streams, and Retired the ones that have been and are no more.
	Readers, Retired []Trigger
	// Outdated is closed once a later version may have others.
	Outdated chan struct{}
}

// Trigger is one machine's.
type Trigger struct {
	Machine, Name string
	compiled.TriggerSource
	// Since is the apply from which it has read its stream, or heard its events, without a break.
	Since schemas.Time
}

// Triggers returns those of the newest version that the catalog has read.
func (c *Catalog) Triggers() *Triggers { return c.triggers.Load() }

func sourcesOf(callee *compiled.Callee) map[string]compiled.TriggerSource {
	if callee.Machine == nil || len(callee.Machine.Triggers) == 0 {
		return nil
	}
	sources := map[string]compiled.TriggerSource{}
	for _, t := range callee.Machine.Triggers {
		sources[t.Name] = t.TriggerSource
	}
	return sources
}

// noteTriggers is called with the catalog locked, once it has taken some records.
func (c *Catalog) noteTriggers(records []record) {
	old := c.Triggers()
	machines, changed := slices.Clone(old.Machines), false
	for _, r := range records {
		i, known := slices.BinarySearch(machines, r.Name)
		if !known && len(r.Sources) > 0 {
			machines, known = slices.Insert(machines, i, r.Name), true
		}
		changed = changed || known
	}
	if !changed {
		return
	}
	all := &Triggers{Machines: machines, Listeners: map[string][]Trigger{}, Outdated: make(chan struct{})}
	for _, machine := range machines {
		all.add(machine, c.names[machine])
	}
	c.triggers.Store(all)
	close(old.Outdated)
}

func (all *Triggers) add(machine string, history []*Definition) {
	var current []Trigger
	for _, d := range history {
		before := current
		current = nil
		for _, name := range slices.Sorted(maps.Keys(d.Sources)) {
			t := Trigger{machine, name, d.Sources[name], d.Time}
			if i := slices.IndexFunc(before, func(b Trigger) bool { return b.Name == name && b.NATS.Stream == t.NATS.Stream && b.Event == t.Event }); i >= 0 {
				t.Since = before[i].Since
				before = slices.Delete(before, i, i+1)
			}
			current = append(current, t)
		}
		all.Retired = append(all.Retired, slices.DeleteFunc(before, func(t Trigger) bool { return t.NATS.Stream == "" })...)
	}
	for _, t := range current {
		if heard := t.Event.Machine; heard != "" {
			all.Listeners[heard] = append(all.Listeners[heard], t)
		} else if t.NATS.Stream != "" {
			all.Readers = append(all.Readers, t)
		}
	}
}

// checkTriggers refuses a change after which a trigger reads the mesh's own messages, or an event can lead to itself.
func (p *Plan) checkTriggers() error {
	names := slices.Clone(p.catalog.Triggers().Machines)
	for _, r := range p.records {
		for _, name := range slices.Sorted(maps.Keys(r.Sources)) {
			if err := p.checkSource(r.Sources[name]); err != nil {
				return protocol.Errorf(schemas.CodeInvalid, "trigger %s of %s: %v", name, r.Name, err)
			}
		}
		if len(r.Sources) > 0 && !slices.Contains(names, r.Name) {
			names = append(names, r.Name)
		}
	}
	var listeners []*compiled.Machine
	for _, name := range names {
		if callee := p.After.callee(name); callee != nil && callee.Machine != nil {
			listeners = append(listeners, callee.Machine)
		}
	}
	if cycle := compiled.TriggerCycle(listeners, p.After.callee); cycle != nil {
		return protocol.Errorf(schemas.CodeRefused, "this would make a cycle, which could go on without end: %s", cycle)
	}
	return nil
}

// checkSource does for the mesh's namespace what compiling has done for the default one.
func (p *Plan) checkSource(source compiled.TriggerSource) (err error) {
	if source.NATS.Stream != "" {
		err = topology.CheckAppStream(p.catalog.ns, source.NATS.Stream)
	}
	if source.NATS.Subject != "" && err == nil {
		err = topology.CheckAppFilter(p.catalog.ns, source.NATS.Subject)
	}
	return err
}
