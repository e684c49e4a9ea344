package machine

import (
	"slices"

	"github.com/stagebell/stagebell/internal/decode"
)

// checkInputs finds calls whose default input, the last output, is unlikely to be what they should get.
func (c *compiler) checkInputs() {
	// A state with no work leaves the last output as it is, and so hands the doubt on.
	type doubt struct {
		at, from *node
		why      string
		direct   bool
		failed   bool
	}
	var queue []doubt
	called := c.afterACall()
	for _, n := range c.nodes {
		for _, a := range n.arcs {
			if why, failed := c.staleInput(n, a, called[n.index]); why != "" {
				queue = append(queue, doubt{a.to, n, why, true, failed})
			}
		}
	}
	type visit struct {
		at     *node
		failed bool
	}
	passed, reported := map[visit]bool{}, map[*node]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		d := queue[0]
		if d.at.Kind == Decision && !passed[visit{d.at, d.failed}] {
			passed[visit{d.at, d.failed}] = true
			for _, a := range d.at.arcs {
				queue = append(queue, doubt{a.to, d.from, d.why, false, d.failed})
			}
		}
		at := c.defaultInput(d.at)
		if at == nil || reported[d.at] {
			continue
		}
		report, when := c.refuse, "right after"
		if !d.direct {
			when = "after"
		}
		if !d.direct && !d.failed {
			report = c.Warnf
		}
		reported[d.at] = true
		report(decode.Key{Of: at}, `state %q has no input and comes %s %q, which %s: say what to send, such as input: "{{ input }}" or "{{ output }}"`,
			d.at.Name, when, d.from.Name, d.why)
	}
}

// defaultInput returns the place of a call of the state that takes the default input, or nil.
func (c *compiler) defaultInput(n *node) any {
	if c.Has(&n.spec.Input) || n.Hooks.Input != "" || c.Partial(n.spec) {
		return nil
	}
	if (n.Kind == Single || n.Kind == Loop) && !c.m.Functions[n.spec.Call] {
		return &n.spec.Call
	}
	for i := range n.spec.Parallel {
		if b := &n.spec.Parallel[i]; c.Has(&b.Call) && !c.Has(&b.Input) && !c.m.Functions[b.Call] && !c.Partial(b) {
			return &b.Call
		}
	}
	return nil
}

// staleInput says why the last output is in doubt after an edge, or nothing. Failed means that the state's
// calls have left none. Called says whether any call can have finished before the state.
func (c *compiler) staleInput(from *node, a arc, called bool) (why string, failed bool) {
	fansOut := from.Kind == Parallel || from.Kind == ForEach
	switch {
	case from.Kind == Requires:
		return "fills fields and leaves no output, so the call would get an old reply", false
	case !a.onError && (!a.Timed || fansOut):
		if from.spec.Into != "" && from.spec.Call != "" {
			return "stores its output in a field, so the call might get a label in place of the text to work on", false
		}
	case from.Kind == Decision, sendsDefault(from, called): // a fallback gets what the call that failed got
	case a.onError:
		return "has failed and left no output, so the call would not get what that one was sent", true
	default:
		return "has run out of time and left no output, so the call would not get what that one was sent", true
	}
	return "", false
}

// sendsDefault reports whether all of a state's calls are sent the default input, be it by name.
func sendsDefault(n *node, called bool) bool {
	return n.Kind != ForEach && n.Hooks.Input == "" && !slices.ContainsFunc(n.Calls, func(call Call) bool {
		return call.Input != nil && call.Input.Sole() != "output" && (called || call.Input.Sole() != "input")
	})
}

// afterACall says, for each state, whether a call can have left an output before it.
func (c *compiler) afterACall() []bool {
	next := make([][]*node, len(c.nodes))
	var first []*node
	for _, n := range c.nodes {
		for _, a := range n.arcs {
			next[n.index] = append(next[n.index], a.to)
			if len(n.Calls) > 0 && (n.Kind != Single || !a.onError && !a.Timed) {
				first = append(first, a.to)
			}
		}
	}
	return reach(next, first...)
}
