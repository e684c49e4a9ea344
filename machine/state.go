package machine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// node is a state together with what was written for it.
type node struct {
	*compiled.State
	spec  *spec.StateSpec
	index int
	// arcs are its edges that lead to a known state: the transitions, then the onError edges, each in the order to try.
	arcs []arc
	// asks are the fields that somebody must be asked for.
	asks []mention
	// What entering it, its work and leaving it do to the presence of fields.
	enter, work, exit []effect
}

// arc is an edge together with what was written for it.
type arc struct {
	*compiled.Edge
	spec    *spec.EdgeSpec
	to      *node
	onError bool
	effects []effect
}

// mention is a place that names a field.
type mention struct {
	field *compiled.Field
	at    any
}

func (c *compiler) compileState(n *node) {
	decl := n.spec
	c.unsure = c.unsure || c.Partial(decl) || c.Bad(&decl.Terminal) || c.Bad(&decl.Transitions) || c.Bad(&decl.OnError)
	n.Kind = c.kind(n)
	if !c.Partial(decl) {
		c.checkKeys(n)
	}

	var extra expr.Extra
	if c.Has(&decl.ForEach) {
		extra |= expr.Item
		n.Items = c.list(&decl.ForEach)
	}
	if c.Has(&decl.Loop) {
		extra |= expr.Iteration
	}
	whole := c.env
	c.env = whole.Over(n.Items)
	n.Description = c.text(&decl.Description, extra)
	c.calls(n, extra)
	c.env = whole
	c.requirements(n)
	n.Output, n.Fail = c.template(decl.Output, 0), c.template(decl.Fail, 0)
	if decl.Timeout != nil {
		n.Timeout = (*time.Duration)(decl.Timeout)
	}
	if r := decl.Retry; r != nil {
		n.Retry = c.retry(&r.Attempts, r.Backoff, r.MaxBackoff)
	}
	h := &decl.Hooks
	n.Hooks = compiled.Hooks{Enter: c.function(&h.Enter), Input: c.function(&h.Input), Output: c.function(&h.Output), Exit: c.function(&h.Exit)}
	n.OnEnter, n.enter = c.actions(&decl.OnEnter, 0)
	leaving := extra & expr.Iteration // a loop's count outlasts its calls, where an item does not
	n.OnExit, n.exit = c.actions(&decl.OnExit, leaving)
	n.Transitions = c.edges(n, decl.Transitions, false, leaving)
	n.OnError = c.edges(n, decl.OnError, true, leaving)
}

// text compiles a template for which empty is the same as not given.
func (c *compiler) text(at *string, extra expr.Extra) *expr.Template {
	if *at == "" {
		return nil
	}
	return c.template(at, extra)
}

// key is a key of a state, and the address of its value.
type key struct {
	name string
	at   any
}

func (c *compiler) kind(n *node) compiled.Kind {
	decl, kind := n.spec, compiled.Decision
	var does []key
	add := func(is bool, k compiled.Kind, name string, at any) {
		if is || c.Bad(at) {
			kind, does = k, append(does, key{name, at})
		}
	}
	add(decl.Terminal, compiled.Terminal, "terminal", &decl.Terminal)
	add(len(decl.Requires) > 0, compiled.Requires, "requires", &decl.Requires)
	add(c.Has(&decl.Parallel), compiled.Parallel, "parallel", &decl.Parallel)
	add(c.Has(&decl.Call), compiled.Single, "call", &decl.Call)
	if kind == compiled.Single && c.Has(&decl.ForEach) {
		kind, does[len(does)-1] = compiled.ForEach, key{"forEach", &decl.ForEach}
		add(decl.Loop != nil, compiled.Loop, "loop", &decl.Loop)
	} else if kind == compiled.Single && decl.Loop != nil {
		kind = compiled.Loop
	}
	if len(does) > 1 {
		c.Errorf(decode.Key{Of: does[1].at}, "state %q has both %s and %s, but a state does one thing: split it in two",
			n.Name, does[0].name, does[1].name)
		c.unsure = c.unsure || decl.Terminal
	}
	return kind
}

// checkKeys finds the keys that have no meaning in this kind of state. Where dropping one would lose
// something that its author counts on, that is an error.
func (c *compiler) checkKeys(n *node) {
	s := n.spec
	calls, parallel := c.Has(&s.Call), c.Has(&s.Parallel)
	terminal := s.Terminal || c.Bad(&s.Terminal)
	summons := c.Damaged(&s.Requires) || slices.ContainsFunc(s.Requires, func(r spec.RequirementSpec) bool { return r.From.Kind == "" })
	hooked := s.Hooks != spec.HooksSpec{} || slices.ContainsFunc(slices.Concat(s.Transitions, s.OnError), func(e spec.EdgeSpec) bool {
		return slices.ContainsFunc(e.Guards, func(g spec.GuardSpec) bool { return g.Backend == spec.BackendFunction })
	})
	ends := n.Kind == compiled.Terminal && s.Terminal

	// Keys that stray for one reason get one finding.
	stray := func(applies bool, report func(any, string, ...any), why string, keys ...key) {
		keys = slices.DeleteFunc(keys, func(k key) bool { return applies || !c.Has(k.at) })
		if len(keys) == 0 {
			return
		}
		names := make([]string, len(keys))
		for i, k := range keys {
			names[i] = k.name
		}
		report(decode.Key{Of: keys[0].at}, "%s in state %q %s", strings.Join(names, " and "), n.Name, why)
	}
	ofCall := []key{{"forEach", &s.ForEach}, {"loop", &s.Loop}, {"into", &s.Into}, {"with", &s.With}, {"writes", &s.Writes}}
	if parallel {
		stray(calls, c.Errorf, "cannot go with parallel: give each branch its own, or use call", ofCall...)
	} else {
		stray(calls, c.Errorf, "can only go with a call: add call: NAME", append(ofCall, key{"compensate", &s.Compensate})...)
	}
	stray(terminal, c.Errorf, "can only go with terminal: true: add that, or move it to a terminal state", key{"output", &s.Output}, key{"fail", &s.Fail})
	stray(!ends || len(s.Transitions) == 0, c.Errorf, "would never be tried, since the state is terminal: remove the one or the other", key{"transitions", &s.Transitions})
	stray(!ends || len(s.OnError) == 0, c.Errorf, "would never be tried, since the state is terminal: remove the one or the other", key{"onError", &s.OnError})
	stray(!ends, c.Warnf, "is ignored, since a terminal state is never left: use onEnter", key{"onExit", &s.OnExit})
	stray(!ends, c.Warnf, "is ignored, since a terminal state has only the enter hook: remove it",
		key{"hooks.input", &s.Hooks.Input}, key{"hooks.output", &s.Hooks.Output}, key{"hooks.exit", &s.Hooks.Exit})
	stray(!ends || s.Fail == nil, c.Warnf, "is ignored, since the state fails: remove output or fail", key{"output", &s.Output})
	stray(parallel || c.Has(&s.ForEach), c.Warnf, "is ignored without parallel or forEach: remove it", key{"join", &s.Join})
	stray(c.Has(&s.ForEach), c.Warnf, "is ignored without forEach: remove it", key{"concurrency", &s.Concurrency})
	sends := calls || parallel || summons
	stray(sends, c.Warnf, "is ignored, since nobody is called: remove it", key{"input", &s.Input})
	stray(sends || c.Damaged(&s.Requires), c.Errorf, "reaches no model, since nobody is called: move it to the state that calls one", key{"attach", &s.Attach})
	stray(!sends || s.Hooks.Input == "", c.Warnf, "is ignored, since the input hook gives it: remove the one or the other", key{"input", &s.Input})
	works := sends || hooked
	stray(works, c.Warnf, "is ignored, since nobody is called: remove it", key{"retry", &s.Retry})
	stray(works, c.Warnf, "is ignored, since it limits a call and there is none: to limit a wait, add an edge with after", key{"timeout", &s.Timeout})
}

func (c *compiler) requirements(n *node) {
	type claim struct {
		field  *compiled.Field
		writer spec.Writer
	}
	claimed, required := map[claim]bool{}, map[*compiled.Field]bool{}
	for i := range n.spec.Requires {
		decl := &n.spec.Requires[i]
		if c.Bad(decl) {
			continue
		}
		r := compiled.Requirement{
			Field: c.field(&decl.Name), From: cmp.Or(decl.From.Kind, schemas.FromAgent),
			Required: decl.Required == nil || *decl.Required, Label: c.text(&decl.Label, 0),
		}
		if c.Has(&decl.From.Agent) {
			r.Agent = c.actor(&decl.From.Agent, n.State)
		}
		if r.Field == nil || c.Damaged(decl) {
			continue
		}
		switch {
		case r.Field.Name != decl.Name:
		case claimed[claim{r.Field, decl.From}]:
			c.Errorf(&decl.Name, "state %q requires %q twice from the same writer: remove one", n.Name, decl.Name)
		case r.Required && required[r.Field]:
			c.Errorf(&decl.Name, "state %q requires %q from two writers, and the first to write would answer for both: give each a field of its own, or mark them required: false and test the field in a guard",
				n.Name, decl.Name)
		case r.Required && r.From != schemas.FromEvent && !decl.Keep:
			n.asks = append(n.asks, mention{r.Field, &decl.Name})
		}
		if r.From == schemas.FromSubmitter {
			c.checkShown(n, decl, cmp.Or(r.Label, n.Description))
		}
		claimed[claim{r.Field, decl.From}] = true
		required[r.Field] = required[r.Field] || r.Required
		r.Field.Event = r.Field.Event || r.From == schemas.FromEvent
		n.Requires = append(n.Requires, r)
		n.work = append(n.work, effect{mention{r.Field, &decl.Name}, "state " + n.Name + " requires it"})
	}
	if n.Kind == compiled.Requires {
		n.Input, n.Attach = c.input(&n.spec.Input, 0), c.attach(n.spec.Attach)
		for _, r := range n.Requires {
			c.checkAttach(&n.spec.Attach, r.Agent)
		}
	}
}

// checkShown looks for private fields in a question that a submitter is shown.
func (c *compiler) checkShown(n *node, decl *spec.RequirementSpec, question *expr.Template) {
	if question == nil {
		return
	}
	for _, name := range question.Reads().Fields {
		if f := c.m.FieldsByName[name]; f != nil && f.Private {
			c.Warnf(&decl.Name, "state %q shows the submitter a question that reads %s, which is private: give the requirement a label without it", n.Name, name)
		}
	}
}

func (c *compiler) edges(n *node, specs []spec.EdgeSpec, onError bool, extra expr.Extra) []*compiled.Edge {
	var arcs []arc
	for i := range specs {
		decl := &specs[i]
		if c.Bad(decl) {
			c.unsure = true
			continue
		}
		e := &compiled.Edge{ID: i + 1, To: c.state(&decl.ToState), Priority: decl.Priority, Timed: decl.After != nil}
		if e.Timed {
			e.After = time.Duration(*decl.After)
		}
		if onError {
			e.ID += len(n.spec.Transitions)
		}
		if onError && e.Timed {
			c.Errorf(decode.Key{Of: &decl.After}, "an onError edge is taken at once, and cannot have after: lead it to a state that sleeps, or use retry with a backoff")
		}
		for j := range decl.Guards {
			e.Guards = append(e.Guards, c.guard(&decl.Guards[j], extra))
		}
		a := arc{Edge: e, spec: decl, to: c.nodeOf[e.To], onError: onError}
		e.OnTransition, a.effects = c.actions(&decl.OnTransition, extra)
		if e.To == nil {
			c.unsure = true
			continue
		}
		arcs = append(arcs, a)
	}
	slices.SortStableFunc(arcs, func(a, b arc) int { return cmp.Compare(b.Priority, a.Priority) })
	var edges []*compiled.Edge
	for _, a := range arcs {
		edges = append(edges, a.Edge)
	}
	if n.Kind != compiled.Terminal {
		n.arcs = append(n.arcs, arcs...)
	}
	return edges
}

func (c *compiler) guard(decl *spec.GuardSpec, extra expr.Extra) compiled.Guard {
	switch {
	case c.Damaged(decl):
		return compiled.Guard{}
	case decl.Backend == spec.BackendFunction:
		return compiled.Guard{Function: c.function(&decl.Expression)}
	case !c.Has(&decl.Expression):
		c.Alias(&decl.Expression, decl)
	}
	return compiled.Guard{Expr: c.condition(&decl.Expression, extra)}
}
