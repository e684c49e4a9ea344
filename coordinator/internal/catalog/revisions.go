package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// Revisions returns each that a name has had, by number. A name that has been removed keeps them.
func (c *Catalog) Revisions(name string) (revisions []schemas.Applied) {
	history := c.history(name)
	byNumber := lastOfEach(history)
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		a := byNumber[number].Applied
		a.Removed = history[len(history)-1].Removed
		a.Newest = !a.Removed && history[len(history)-1].Revision == number
		revisions = append(revisions, a)
	}
	return revisions
}

func lastOfEach(history []*Definition) map[int]*Definition {
	byNumber := map[int]*Definition{}
	for _, d := range history {
		if !d.Removed {
			byNumber[d.Revision] = d
		}
	}
	return byNumber
}

// Describe returns a definition with its hash, though that may have come to be known only later.
func (c *Catalog) Describe(d *Definition) schemas.Applied {
	a := d.Applied
	if a.Entry == "" && !a.Machine {
		a.Entry = lastOfEach(c.history(d.Name))[d.Revision].Entry
	}
	return a
}

// Entry returns the hash of an agent's applied entry, or "".
func (c *Catalog) Entry(agent string) string {
	if d := c.Find(agent, c.Version()); d != nil {
		return d.Entry
	}
	return ""
}

// CheckKnown refuses a name that has never had a definition.
func (c *Catalog) CheckKnown(ctx context.Context, name string) error {
	_, err := c.Pin(ctx, name)
	if schemas.CodeOf(err) == schemas.CodeNotFound && c.history(name) != nil {
		return nil
	}
	return err
}

// Rollback makes one of a name's revisions the newest: by default, the one that was so before the present one or,
// if the name has been removed, its last.
func (c *Catalog) Rollback(ctx context.Context, request *protocol.RollbackRequest) (*Plan, error) {
	return c.change(ctx, request.DryRun, func(p *Plan) error {
		name, history := request.Name, c.history(request.Name)
		if history == nil {
			return c.Unknown(name, c.Version())
		}
		last, number := p.last(name), request.Revision
		for _, d := range slices.Backward(history) {
			if last.Removed || d.Revision != last.Revision {
				number = cmp.Or(number, d.Revision)
			}
		}
		byNumber := lastOfEach(history)
		to := byNumber[number]
		if number == 0 {
			return protocol.Errorf(schemas.CodeRefused, "%s has had no other revision than %d", name, last.Revision)
		} else if to == nil {
			return protocol.Errorf(schemas.CodeNotFound, "%s has no revision %d: its highest is %d", name, number, slices.Max(slices.Collect(maps.Keys(byNumber))))
		}
		callee, err := c.Callee(ctx, name, to.since)
		if err != nil {
			return err
		}
		p.After.put(name, callee)
		next := to.record
		next.Started = last.Started
		p.add(next, last.Removed || last.Revision != number)
		return cmp.Or(p.checkNeeded(), p.checkKeys(), p.checkTriggers())
	})
}

// Remove makes names stand for nothing, with the entries that are nested in them and that nothing else calls. It is
// refused if a machine that stays calls one, or if inUse fails for all that would go.
func (c *Catalog) Remove(ctx context.Context, request *protocol.RemoveRequest, inUse func(names map[string]bool) error) (*Plan, error) {
	return c.change(ctx, request.DryRun, func(p *Plan) error {
		named := map[string]bool{}
		for _, name := range request.Names {
			if p.last(name) == nil {
				return c.Unknown(name, c.Version())
			}
			named[name] = true
		}
		gone := p.withNested(named)
		for _, caller := range p.Before.callers() {
			for _, name := range p.Before.calls(caller) {
				if gone[name] && !gone[caller] && !p.last(name).Removed {
					return protocol.Errorf(schemas.CodeRefused, "%s stays, since %s calls it: change that first, or remove both", name, caller)
				}
			}
		}
		going := map[string]bool{}
		for _, name := range slices.Sorted(maps.Keys(gone)) {
			next := p.last(name).record
			if !next.Removed {
				going[name] = true
			}
			next.Removed, next.Scheduled, next.Sources = true, false, nil
			p.After.put(name, nil)
			p.add(next, going[name])
		}
		return inUse(going)
	})
}

func (p *Plan) withNested(named map[string]bool) map[string]bool {
	gone := maps.Clone(named)
	for _, a := range p.catalog.List(p.Before.version) { // by name, so each follows the entry that it is nested in
		if i := strings.LastIndexByte(a.Name, '.'); i > 0 && gone[a.Name[:i]] && slices.Contains(p.last(a.Name).With, a.Name[:i]) {
			gone[a.Name] = true
		}
	}
	needed := p.Before.reach(slices.DeleteFunc(p.Before.callers(), func(name string) bool { return gone[name] })...)
	maps.DeleteFunc(gone, func(name string, _ bool) bool { return needed[name] && !named[name] })
	return gone
}

// HadState reports whether any revision of a machine has a state.
func (c *Catalog) HadState(ctx context.Context, machine, state string) (bool, error) {
	for _, d := range slices.Backward(c.history(machine)) {
		callee, err := c.Callee(ctx, machine, d.since)
		if err != nil || callee != nil && callee.Machine != nil && callee.Machine.State(state) != nil {
			return err == nil, err
		}
	}
	return false, nil
}
