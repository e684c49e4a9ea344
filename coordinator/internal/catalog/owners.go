package catalog

import "slices"

// owners works out, for one apply, the machines that each agent has come with and that still call it.
type owners struct {
	plan    *Plan
	offered map[string]bool
	callers map[string][]string // among the offers
	missing map[string]string   // of an agent, an owner that is not offered, or ""
	taken   map[string]bool     // from their owners
	left    map[string]bool     // to their owners, with no new ones
}

func newOwners(p *Plan, offers []*offer) *owners {
	w := &owners{
		plan: p, offered: map[string]bool{}, callers: map[string][]string{},
		missing: map[string]string{}, taken: map[string]bool{}, left: map[string]bool{},
	}
	for _, o := range offers {
		w.offered[o.Name] = true
		for _, name := range p.After.calls(o.Name) {
			w.callers[name] = append(w.callers[name], o.Name)
		}
	}
	return w
}

func (w *owners) former(agent string) []string {
	last := w.plan.last(agent)
	if last == nil || last.Removed {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(last.With), func(owner string) bool { return !w.plan.After.Calls(owner, agent) })
}

// absent returns an owner that stands in the way of changing an agent, or "".
func (w *owners) absent(o *offer) string {
	if o.replace {
		w.take(o.Name)
		return ""
	}
	return w.find(o.Name)
}

// find looks through the presets that are offered, since what is nested in an agent is part of it.
func (w *owners) find(agent string) string {
	if owner, known := w.missing[agent]; known {
		return owner
	}
	w.missing[agent] = ""
	for _, owner := range w.former(agent) {
		if w.offered[owner] {
			owner = w.find(owner)
		}
		if owner != "" {
			w.missing[agent] = owner
			break
		}
	}
	return w.missing[agent]
}

func (w *owners) take(agent string) {
	if w.taken[agent] {
		return
	}
	w.taken[agent] = true
	for _, owner := range w.former(agent) {
		if w.offered[owner] {
			w.take(owner)
		}
	}
}

func (w *owners) leave(agent string) { w.left[agent] = true }

// of returns an agent's owners once the apply is done.
func (w *owners) of(agent string) []string {
	all := slices.Clone(w.callers[agent])
	if !w.taken[agent] {
		all = append(all, w.former(agent)...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
