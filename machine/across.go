package machine

// The checks in this file look across definitions.

// callers returns the definitions that use each name.
func (l *loader) callers() map[string][]*unit {
	callers := map[string][]*unit{}
	for _, u := range l.units {
		for _, used := range u.uses {
			callers[used.name] = append(callers[used.name], u)
		}
	}
	return callers
}

// checkPrices finds cost budgets that would count nothing for some model under them.
func (l *loader) checkPrices() {
	callers := l.callers()
	unpriced := map[*unit]string{} // a model without a price that the unit has, or leads to
	var queue []*unit
	for _, u := range l.units {
		if what := u.unpricedModel(); what != "" {
			unpriced[u] = what
			queue = append(queue, u)
		}
	}
	for i := 0; i < len(queue); i++ {
		for _, caller := range callers[queue[i].callee.Name] {
			if _, known := unpriced[caller]; !known {
				unpriced[caller] = unpriced[queue[i]]
				queue = append(queue, caller)
			}
		}
	}
	for _, u := range queue {
		var cost *float64
		if u.fsm != nil {
			cost = &u.fsm.Policy.Budget.Cost
		} else if u.agent.Budget != nil {
			cost = &u.agent.Budget.Cost
		}
		if cost != nil && *cost > 0 {
			u.Errorf(cost, "this cost budget cannot hold, because %s has no price: give it price: { input, output }, per million tokens",
				unpriced[u])
		}
	}
}

// checkUses warns of a call that would wait forever because of a slip. A name without a definition
// is no mistake in itself, since any worker may serve it; it is suspect beside a definition that has
// nearly that name, and that nothing calls.
func (l *loader) checkUses() {
	used := map[string]bool{}
	for _, u := range l.units {
		for _, use := range u.uses {
			used[use.name] = true
		}
	}
	var idle []string
	for _, u := range l.units {
		if !used[u.callee.Name] && u.callee.Machine == nil {
			idle = append(idle, u.callee.Name)
		}
	}
	for _, u := range l.units {
		for _, use := range u.uses {
			if l.byName[use.name] != nil || l.stored {
				continue
			}
			if u.needsEntry(use) {
				l.warnUndefined(u, use)
			} else if guess := u.Nearest(use.name, idle); guess != "" {
				u.Warnf(use.at, "%q is not defined here, so calls wait for some other worker to serve it: did you mean %q, which nothing calls?", use.name, guess)
			}
		}
	}
}

// checkRoots finds the calls of machines that have a concurrency. A child that waited for a key could wait for its own parent.
func (l *loader) checkRoots() {
	for _, u := range l.units {
		for _, use := range u.uses {
			if called := l.byName[use.name]; called != nil && called.fsm != nil && called.fsm.Policy.Concurrency != nil {
				u.Errorf(use.at, "machine %q has policy.concurrency, and only root runs take keys, so it cannot be called: "+
					"move the concurrency to the machine that is started", use.name)
			}
		}
	}
}
