package machine

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// maxTriggers bounds one machine's. A leader has a goroutine for each, and perhaps a consumer.
const maxTriggers = 100

// triggers must follow the states, which say what fields an event may give.
func (c *compiler) triggers() {
	if n := len(c.fsm.Triggers); n > maxTriggers {
		c.Errorf(&c.fsm.Triggers, "this makes %d triggers, and the limit is %d: let one serve several kinds of message", n, maxTriggers)
		return
	}
	for i := range c.fsm.Triggers {
		decl := &c.fsm.Triggers[i]
		t := &compiled.Trigger{Name: decl.Name, When: c.condition(&decl.When, expr.Message)}
		if c.Has(&decl.Name) && c.check(&decl.Name, naming.Check("trigger name", decl.Name)) && c.m.Trigger(t.Name) != nil {
			c.Errorf(&decl.Name, "there are two triggers named %q: rename one", t.Name)
		}
		c.m.Triggers = append(c.m.Triggers, t)
		if c.Bad(decl) {
			continue
		}
		c.source(decl, t)
		if c.count(&decl.Start, &decl.Answer) != 1 && !c.Partial(decl) {
			c.Errorf(decl, "a trigger has exactly one of start and answer: for both, write two triggers")
		} else if decl.Start == nil && decl.Answer == nil && !c.Damaged(decl) {
			c.Errorf(decl, "the trigger's start or answer has no value: write start: {} for a run of each message")
		}
		if decl.Start != nil {
			c.triggerStart(decl.Start, t)
		}
		if decl.Answer != nil {
			c.triggerAnswer(decl.Answer, t)
		}
		t.Submitted = t.Submitted || decl.Submitted
		if t.Submitted && (decl.Answer == nil || !c.Has(&decl.Answer.Where)) && !c.Damaged(decl) {
			c.Errorf(decl, "submitted lets an answer's where find submitters' runs, and this trigger has no where: remove it")
		}
	}
}

func (c *compiler) source(decl *spec.TriggerSpec, t *compiled.Trigger) {
	if n := c.count(&decl.NATS, &decl.Webhook, &decl.Event); !c.Partial(decl) && (n != 1 || decl.NATS == nil && decl.Webhook == nil && decl.Event == nil && !c.Damaged(decl)) {
		c.Errorf(decl, "a trigger has exactly one of nats, webhook and event, with its settings")
	}
	if s := decl.NATS; s != nil {
		t.NATS = *s
		if c.literalText(&s.Stream, "stream") {
			c.check(&s.Stream, topology.CheckAppStream(subjects.Default, s.Stream))
		}
		if c.literalText(&s.Subject, "subject") {
			c.check(&s.Subject, topology.CheckAppFilter(subjects.Default, s.Subject))
		}
	}
	if s := decl.Webhook; s != nil {
		t.Webhook = *s
		// The message does not quote it, since it may be the secret itself.
		if c.Has(&s.SecretEnv) && !c.Bad(&s.SecretEnv) && (!variableName.MatchString(s.SecretEnv) || strings.HasPrefix(s.SecretEnv, "whsec_")) {
			c.Errorf(&s.SecretEnv, "secretEnv is the name of a variable of serve, such as HOOK_SECRET, with no $ and never the secret itself")
		}
	}
	if s := decl.Event; s != nil {
		t.Event = *s
		if c.literalText(&s.Machine, "machine") {
			c.check(&s.Machine, naming.CheckCallee("machine", s.Machine))
		}
		kind := schemas.EventType(s.Type)
		if c.literalText(&s.Type, "type") && c.check(&s.Type, naming.Check("event type", s.Type)) && !mayHear(kind) {
			c.Errorf(&s.Type, "no trigger hears %s: write waiting, completed, failed, cancelled, or the type of an emit", s.Type)
		}
	}
}

func mayHear(t schemas.EventType) bool {
	return t.Ending() || t == schemas.EventWaiting || !spec.ReservedEvent(t) && !spec.StreamedEvent(t)
}

// literalText reports whether a key of a source is there to be checked, and refuses what would have to be expanded.
func (c *compiler) literalText(at *string, key string) bool {
	if !c.Has(at) || c.Bad(at) {
		return false
	}
	if isTemplate(*at) || strings.Contains(*at, "${") {
		c.Errorf(at, "a trigger's %s is used as it is written, so neither {{ }} nor ${ } is expanded in it", key)
		return false
	}
	return true
}

func (c *compiler) triggerStart(decl *spec.TriggerStart, t *compiled.Trigger) {
	t.Run, t.Input, t.Thread = c.runID(&decl.ID), c.input(&decl.Input, expr.Message), c.template(&decl.Thread, expr.Message)
	c.forgottenBraces(&decl.Input, t.Input)
	c.forgottenBraces(&decl.Thread, t.Thread)
	t.Set = c.fromMessage(decl.Set, func(at *string, f *compiled.Field) {
		if !f.Input {
			c.Errorf(at, "a start may set only input fields: declare %q with input: true", f.Name)
		}
	})
	if t.Run == nil {
		return
	}
	if id, isLiteral := t.Run.Literal(); isLiteral && naming.Check("run id", id) == nil {
		c.Warnf(&decl.ID, "every message would have this id, so only the first starts a run: add a part of it, as in %s-{{ message.id }}", id)
	}
}

func (c *compiler) triggerAnswer(decl *spec.TriggerAnswer, t *compiled.Trigger) {
	t.Answers, t.Run, t.Submitted = true, c.runID(&decl.Run), decl.Submitted
	if n := c.count(&decl.Run, &decl.Where); !c.Damaged(decl) && (n != 1 || decl.Run == "" && len(decl.Where) == 0) {
		c.Errorf(decl, "an answer names its run by exactly one of run, which is an id, and where, which gives indexed fields")
	}
	if c.Has(&decl.Set) && len(decl.Set) == 0 && !c.Damaged(&decl.Set) {
		c.Errorf(&decl.Set, "set gives no field: name one that a state requires from: event")
	}
	t.Where = c.fromMessage(decl.Where, func(at *string, f *compiled.Field) {
		if !f.Index {
			c.Errorf(at, "where finds runs only by indexed fields: declare %q with index: true", f.Name)
		}
	})
	t.Set = c.fromMessage(decl.Set, func(at *string, f *compiled.Field) {
		if !f.Event && !c.Damaged(&c.fsm.States) {
			c.Errorf(at, "an answer may set only event fields: have a state require %q with from: event", f.Name)
		}
	})
}

func (c *compiler) runID(at *string) *expr.Template {
	t := c.template(at, expr.Message)
	if t == nil || c.forgottenBraces(at, t) {
		return t
	}
	if id, isLiteral := t.Literal(); isLiteral {
		c.check(at, naming.Check("run id", id))
	} else if t.Around() != "" {
		c.check(at, naming.Check("the run id's text", t.Around()))
	}
	return t
}

var bareRead = regexp.MustCompile(`^(message|headers)([.\[]\S+)?$`)

// forgottenBraces reports text that is the same for every message, and was meant to be read from it.
func (c *compiler) forgottenBraces(at any, t *expr.Template) bool {
	bare := t != nil && bareRead.MatchString(t.String())
	if bare {
		c.reportBare(at, t.String())
	}
	return bare
}

func (c *compiler) reportBare(at any, text string) {
	c.Errorf(at, `this is a template, so it is the same text for every message: write "{{ %s }}"`, codec.Cut(text, 80))
}

// fromMessage compiles values for fields, each of which is handed to check.
func (c *compiler) fromMessage(values spec.Ordered[any], check func(at *string, f *compiled.Field)) (bindings []compiled.Binding) {
	for i := range values {
		entry := &values[i]
		f := c.field(&entry.Name)
		if f != nil && f.Name == entry.Name {
			check(&entry.Name, f)
		}
		tree := c.tree(&entry.Value, f, expr.Message)
		bindings = append(bindings, compiled.Binding{Name: entry.Name, Value: tree})
		if tree == nil || f == nil || c.untyped[f] {
			continue
		}
		value, isLiteral := tree.Literal()
		if text, _ := value.(string); bareRead.MatchString(text) && (text != "message" || f.Type != schemas.TypeEnum) {
			c.reportBare(&entry.Value, text)
		} else if isLiteral {
			c.fit(&entry.Value, f, value)
		}
	}
	return bindings
}

// checkTriggers looks at the machines whose events are heard, as far as they are defined here.
func (l *loader) checkTriggers() {
	var listeners []*Machine
	var names []string
	decls := map[*compiled.Trigger]*spec.EventSource{}
	find := func(name string) *Callee {
		if u := l.byName[name]; u != nil {
			return u.callee
		}
		if u := l.byName[strings.TrimSuffix(name, spec.ModelSuffix)]; u != nil {
			return &Callee{Name: name, Tools: u.known}
		}
		return nil
	}
	for _, u := range l.units {
		if m := u.callee.Machine; m != nil && len(m.Triggers) > 0 {
			listeners = append(listeners, m)
		}
		names = append(names, u.callee.Name)
	}
	for _, m := range listeners {
		u := l.byName[m.Name]
		for i := 0; u != nil && u.callee.Machine == m && i < len(m.Triggers); i++ {
			if source := u.fsm.Triggers[i].Event; source != nil && !u.Damaged(source) {
				decls[m.Triggers[i]] = source
				u.checkHeard(source, l.byName[source.Machine], names)
			}
		}
	}
	if cycle := compiled.TriggerCycle(listeners, find); cycle != nil && decls[cycle[0].Trigger] != nil {
		l.byName[cycle[0].To].Errorf(&decls[cycle[0].Trigger].Machine, "this makes a cycle, which could go on without end: %s", cycle)
	}
}

func (u *unit) checkHeard(source *spec.EventSource, heard *unit, names []string) {
	if heard == nil {
		others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == u.callee.Name })
		if guess := u.Nearest(source.Machine, others); guess != "" {
			u.Warnf(&source.Machine, "%q is not defined here: did you mean %q?", source.Machine, guess)
		}
		return
	}
	known := []string{string(schemas.EventWaiting), string(schemas.EventCompleted), string(schemas.EventFailed), string(schemas.EventCancelled)}
	if heard.callee.Machine != nil {
		known = append(known, emitted(heard.callee.Machine)...)
	}
	if !slices.Contains(known, source.Type) && mayHear(schemas.EventType(source.Type)) && !heard.Damaged(heard.fsm) {
		advice := "it has " + codec.Cut(strings.Join(known, ", "), 200)
		if guess := u.Nearest(source.Type, known); guess != "" {
			advice = "did you mean " + guess + "?"
		}
		u.Warnf(&source.Type, "%s emits no %q, so this trigger would never fire: %s", source.Machine, source.Type, advice)
	}
}

func emitted(m *Machine) (types []string) {
	for _, s := range m.States {
		actions := slices.Concat(s.OnEnter, s.OnExit)
		for _, edge := range slices.Concat(s.Transitions, s.OnError) {
			actions = append(actions, edge.OnTransition...)
		}
		for _, action := range actions {
			if action.Emit != nil {
				types = append(types, string(action.Emit.Type))
			}
		}
	}
	slices.Sort(types)
	return slices.Compact(types)
}
