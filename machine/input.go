package machine

import (
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
)

// wrongDefault is a reason why the last output, on reaching a state, is unlikely to be what a call there should get.
type wrongDefault struct {
	at, from *node
	why      string
	direct   bool // there is no state between the two
	failed   bool // from was left by onError
}

// checkInputs reports the calls that take the default input where it is in doubt.
func (c *compiler) checkInputs() {
	found := c.wrongDefaults()
	reported := map[*node]bool{}
	for _, sure := range []bool{true, false} { // a warning must not hide an error
		for _, d := range found {
			at := c.defaultInput(d.at)
			if at == nil || reported[d.at] || d.isSure() != sure {
				continue
			}
			reported[d.at] = true
			report, when := c.Warnf, "after"
			if sure {
				report = c.refuse
			}
			if d.direct {
				when = "right after"
			}
			report(decode.Key{Of: at}, `state %q has no input and comes %s %q, which %s: say what to send, such as input: "{{ input }}" or "{{ output }}"`,
				d.at.Name, when, d.from.Name, d.why)
		}
	}
}

// isSure tells an error from a warning. It is false where sound machines take the default too, as reviewers in parallel do of a stored draft, or
// a reminder does after a deadline.
func (d wrongDefault) isSure() bool {
	return d.failed || d.direct && d.at.Kind != compiled.Parallel && (d.from.Kind == compiled.Requires || d.from.storesOutput())
}

func (n *node) storesOutput() bool { return n.spec.Into != "" && n.spec.Call != "" }

// wrongDefaults finds them on each edge, and follows each through the decisions after it, which leave the last output as it is.
func (c *compiler) wrongDefaults() (all []wrongDefault) {
	called := c.afterACall()
	for _, n := range c.nodes {
		for _, a := range n.arcs {
			if why := staleInput(n, a, called[n.index]); why != "" {
				all = append(all, wrongDefault{at: a.to, from: n, why: why, direct: true, failed: a.onError && n.Kind != compiled.Requires})
			}
		}
	}
	type visit struct {
		at     *node
		failed bool
	}
	passed := map[visit]bool{}
	for i := 0; i < len(all); i++ {
		d := all[i]
		if d.at.Kind != compiled.Decision || passed[visit{d.at, d.failed}] {
			continue
		}
		passed[visit{d.at, d.failed}] = true
		for _, a := range d.at.arcs {
			all = append(all, wrongDefault{at: a.to, from: d.from, why: d.why, failed: d.failed})
		}
	}
	return all
}

// defaultInput returns the place of a call of the state that takes the default input, or nil.
func (c *compiler) defaultInput(n *node) any {
	if c.Has(&n.spec.Input) || n.Hooks.Input != "" || c.Partial(n.spec) {
		return nil
	}
	if (n.Kind == compiled.Single || n.Kind == compiled.Loop) && !c.m.Functions[n.spec.Call] {
		return &n.spec.Call
	}
	for i := range n.spec.Parallel {
		if b := &n.spec.Parallel[i]; c.Has(&b.Call) && !c.Has(&b.Input) && !c.m.Functions[b.Call] && !c.Partial(b) {
			return &b.Call
		}
	}
	return nil
}

// staleInput says why the last output is in doubt after an edge, or nothing. Called says whether any call can
// have finished before the state.
func staleInput(from *node, a arc, called bool) string {
	fansOut := from.Kind == compiled.Parallel || from.Kind == compiled.ForEach
	switch {
	case from.Kind == compiled.Requires:
		return "fills fields and leaves no output, so the call would get an old reply"
	case !a.onError && (!a.Timed || fansOut):
		if from.storesOutput() {
			return "stores its output in a field, so the call might get a label in place of the text to work on"
		}
	case from.Kind == compiled.Decision, sendsDefault(from, called): // a fallback gets what the call that failed got
	case a.onError:
		return "has failed and left no output, so the call would not get what that one was sent"
	default:
		return "has run out of time and left no output, so the call would not get what that one was sent"
	}
	return ""
}

// sendsDefault reports whether all of a state's calls are sent the default input, be it by name.
func sendsDefault(n *node, called bool) bool {
	return n.Kind != compiled.ForEach && n.Hooks.Input == "" && !slices.ContainsFunc(n.Calls, func(call compiled.Call) bool {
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
			if len(n.Calls) > 0 && (n.Kind != compiled.Single || !a.onError && !a.Timed) {
				first = append(first, a.to)
			}
		}
	}
	return reach(next, first...)
}
