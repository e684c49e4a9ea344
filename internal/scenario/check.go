package scenario

import (
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// checker finds the mistakes of a suite that show without running it.
type checker struct {
	*Suite
	states, fields []string // of the machine under test
	// Any machine may be run as a child, so these are of them all.
	callees, anyFields []string
}

// check is given the line of each test's name in the file so far.
func (s *Suite) check(names map[string]int) {
	c := checker{Suite: s}
	for _, callee := range s.set.Callees {
		c.callees = append(c.callees, callee.Callees()...)
		for _, tool := range callee.Tools { // an approval goes by its tool's name
			c.anyFields = append(c.anyFields, tool.Name)
		}
		if callee.Machine == nil {
			continue
		}
		for _, f := range callee.Machine.Fields {
			c.anyFields = append(c.anyFields, f.Name)
		}
	}
	c.callees, c.anyFields = distinct(append(c.callees, s.root.Callees()...)), distinct(c.anyFields)
	for _, state := range s.root.States {
		c.states = append(c.states, state.Name)
	}
	for _, f := range s.root.Fields {
		c.fields = append(c.fields, f.Name)
	}
	for i := range s.tests {
		t := &s.tests[i]
		if line, twice := names[t.Name]; twice {
			s.file.Errorf(&t.Name, "the test on line %d has this name too: rename one", line)
		} else {
			names[t.Name] = s.file.Position(&t.Name).Line
		}
		c.test(t)
	}
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// known reports a name that is not among the candidates.
func (s *Suite) known(at any, what, name string, candidates []string) bool {
	found := slices.Contains(candidates, name)
	if !found {
		s.file.Errorf(at, "unknown %s %q: %s", what, codec.Cut(name, 80), decode.Advice(s.file.Nearest(name, candidates), candidates))
	}
	return found
}

// given reports a key with nothing after it, which would otherwise be taken as left out.
func (c checker) given(at any, key string, missing bool) {
	if missing && c.file.Has(at) {
		c.file.Errorf(decode.Key{Of: at}, "%s has no value: give it one, or remove it", key)
	}
}

func (c checker) test(t *Test) {
	c.plain(&t.Input)
	c.given(&t.From, "from", t.From == nil)
	if from := t.From; from != nil {
		c.known(stateAt(c.file, from), "state", from.State, c.states)
		c.plain(&from.Output, &from.Data)
		for i := range from.Visits {
			visits := &from.Visits[i]
			c.known(&visits.Name, "state", visits.Name, c.states)
			if visits.Value < 0 {
				c.file.Errorf(&visits.Value, "a count of visits is at least 0")
			}
		}
	}
	for i := range t.Context {
		entry := &t.Context[i]
		if f := c.field(entry); f != nil && !f.Input && !c.file.Has(&t.From) {
			c.file.Errorf(&entry.Name, "a start may set only fields with input: true; to set %s, begin at a state with from: STATE", f.Name)
		}
	}
	for i := range t.Agents {
		script := &t.Agents[i]
		c.known(&script.Name, "agent", script.Name, c.callees)
		for j := range script.Value {
			c.response(script.Name, &script.Value[j])
		}
	}
	for i := range t.Steps {
		c.move(&t.Steps[i])
	}
	c.outcome(&t.Expect)
}

// stateAt is where a beginning's state is written, in its long or its short form.
func stateAt(f *decode.File, from *Beginning) any {
	if f.Has(&from.State) || f.Bad(&from.State) {
		return &from.State
	}
	return from
}

// plain turns what YAML gave into plain values.
func (c checker) plain(values ...*any) {
	for _, at := range values {
		value, err := codec.Plain(*at)
		if err != nil {
			c.file.Errorf(at, "%v", err)
		}
		*at = value
	}
}

// field checks a value for a field of the machine under test.
func (c checker) field(entry *spec.Named[any]) *compiled.Field {
	if !c.known(&entry.Name, "field", entry.Name, c.fields) {
		return nil
	}
	c.plain(&entry.Value)
	f := c.root.Field(entry.Name)
	value, err := fieldtype.Fit(f.Field, c.value(c.root, entry))
	if err == nil && value != nil && f.Validate != nil {
		err = f.Validate(value)
	}
	if err != nil && !c.file.Damaged(&entry.Value) {
		c.file.Errorf(&entry.Value, "%v", err)
	}
	return f
}

// offered checks only the names: a value that does not fit may be what the test is about.
func (c checker) offered(fields spec.Ordered[any]) {
	for i := range fields {
		c.known(&fields[i].Name, "field", fields[i].Name, c.anyFields)
		c.plain(&fields[i].Value)
	}
}

func (c checker) response(agent string, r *Response) {
	c.given(&r.When, "when", r.When == nil)
	c.given(&r.Sent, "sent", r.Sent == nil)
	c.given(&r.Error, "error", r.Error == nil)
	c.plain(&r.Output, &r.Data)
	c.offered(r.Set)
	c.use(agent, r)
	if r.Sent != nil {
		c.given(&r.Sent.Input, "input", r.Sent.Input == nil)
		c.offered(r.Sent.Context)
	}
	if r.Error != nil {
		c.kind(&r.Error.Kind)
		if r.Output != nil || r.Data != nil || r.Set != nil {
			c.file.Errorf(decode.Key{Of: &r.Error}, "a reply that fails has no output, data or set: remove them, or the error")
		}
	}
	if callee := c.set.Callee(agent); callee != nil && callee.Machine != nil {
		if r.Set != nil {
			c.file.Errorf(&r.Set, "%s is a machine, and cannot write its caller's fields: give its final context as data", agent)
		}
		if _, isMap := r.Data.(map[string]any); r.Data != nil && !isMap {
			c.file.Errorf(&r.Data, "%s is a machine, so its data is its final context: write a mapping of its fields", agent)
		}
	}
}

func (c checker) kind(at *schemas.Kind) {
	var kinds []string
	for _, kind := range spec.ErrorKinds() {
		kinds = append(kinds, string(kind))
	}
	if c.file.Has(at) {
		c.known(at, "kind", string(*at), kinds)
	}
}

func (c checker) move(m *Move) {
	does := 0
	for _, key := range []any{&m.Answer, &m.Trigger, &m.Wait, &m.Cancel, &m.Retry, &m.Expect} {
		if c.file.Has(key) {
			does++
		}
	}
	if does > 1 || does == 0 && !c.file.Partial(m) {
		c.file.Errorf(m, "a step is exactly one of answer, trigger, wait, cancel, retry and expect: put a dash before each")
	}
	c.given(&m.Answer, "answer", len(m.Answer) == 0)
	c.given(&m.Refused, "refused", m.Refused == nil)
	c.given(&m.Expect, "expect", m.Expect == nil)
	c.offered(m.Answer)
	c.message(m)
	if c.file.Has(&m.Cancel) && !m.Cancel {
		c.file.Errorf(&m.Cancel, "cancel: false does nothing: remove the step")
	}
	if c.file.Has(&m.Retry) && !m.Retry {
		c.file.Errorf(&m.Retry, "retry: false does nothing: remove the step")
	}
	if m.Refused != nil && !c.file.Has(&m.Answer) && !c.file.Has(&m.Trigger) {
		c.file.Errorf(decode.Key{Of: &m.Refused}, "refused belongs in the same step as an answer or a trigger")
	}
	if m.Expect != nil {
		c.outcome(m.Expect)
	}
}

func (c checker) outcome(o *Outcome) {
	all := func(what string, names, candidates []string) {
		for i := range names {
			c.known(&names[i], what, names[i], candidates)
		}
	}
	state := func(at *string) {
		if c.file.Has(at) {
			c.known(at, "state", *at, c.states)
		}
	}
	state(&o.State)
	all("state", o.Path, c.states)
	all("state", o.Compensated, c.states)
	all("field", o.Waiting, c.anyFields)
	c.given(&o.Context, "context", o.Context == nil)
	for i := range o.Context {
		c.field(&o.Context[i])
	}
	for i := range o.Emitted {
		c.plain(&o.Emitted[i].Data)
	}
	c.given(&o.Error, "error", o.Error == nil)
	if e := o.Error; e != nil {
		c.kind(&e.Kind)
		c.given(&e.Message, "message", e.Message == nil)
		state(&e.State)
		all("state", e.Uncompensated, c.states)
	}
}

// text is a value where text is expected: a scalar as it was typed, and anything else as JSON.
func (s *Suite) text(at *any) string {
	if text, isScalar := s.file.Written(at); isScalar {
		return text
	}
	return codec.Text(*at)
}

// value is what an entry gives a machine's field. For a field of text, a scalar is taken as it was typed.
func (s *Suite) value(m *compiled.Machine, entry *spec.Named[any]) any {
	f := m.Field(entry.Name)
	if text, isScalar := s.file.Written(&entry.Value); isScalar && f != nil && decode.AsTyped(f.Type) {
		return text
	}
	return entry.Value
}
