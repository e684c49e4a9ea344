package reducer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// declared returns the definition of one of a visit's calls.
func declared(s *compiled.State, index int) *compiled.Call { return &s.Calls[index%len(s.Calls)] }

// inlineFor shares the record's room for inputs among the calls that may be open at once.
func inlineFor(width int) int { return max(refBytes, min(inlineBytes, 8*inlineBytes/max(width, 1))) }

// concurrency is that of the run's state, or 0.
func (r *Run) concurrency() int {
	if s := r.state(); s != nil {
		return s.Concurrency
	}
	return 0
}

// repeat drives a single call, or a loop of them, one at a time.
func (r *Fold) repeat(s *compiled.State) (done bool, err *schemas.Error) {
	visit := &r.Visit
	if visit.Succeeded < visit.Begun {
		return false, nil
	}
	if s.Until != nil && visit.Succeeded > 0 && visit.Succeeded%len(s.Calls) == 0 {
		if met, cause := s.Until.Bool(scope{Run: r.Run}); met || cause != nil {
			return met, asError(schemas.KindExpression, cause)
		}
	}
	if visit.Begun < visit.Total {
		again, cause := r.again()
		if cause != nil {
			return false, asError(schemas.KindFailed, cause)
		}
		visit.Begun++
		return false, r.openWork(s, stored.Call{Index: visit.Begun - 1, Item: again[0]}, scope{Run: r.Run, index: visit.Begun - 1}, inlineBytes)
	}
	if s.Until != nil {
		setting := "loop.max"
		if s.Calls[0].Name != "" { // only a preset names the calls of a loop
			setting = "max_iterations"
		}
		return false, errorOf(schemas.KindLoopExhausted, "the loop has reached its %s of %d, and this still does not hold: %s",
			setting, s.Max, s.Until.Explain(scope{Run: r.Run}))
	}
	return true, nil
}

// openWork works out whom a state's call goes to and with what, and sends it. An error is the state's.
func (r *Fold) openWork(s *compiled.State, c stored.Call, seen scope, inline int) *schemas.Error {
	err := asError(schemas.KindExpression, r.prepare(&c, s, seen, inline))
	if s.Kind == compiled.ForEach {
		nameItem(&c, seen.item)
	}
	if err == nil {
		err = r.openChecked(c)
	}
	if err != nil {
		err.Private = err.Private || r.mayQuotePrivate(err.Kind) // a fan-out may go on, and note it as it is
		return r.workFailed(&c, err)
	}
	return nil
}

func (r *Fold) prepare(c *stored.Call, s *compiled.State, seen scope, inline int) (err error) {
	call := declared(s, c.Index)
	c.Callee = call.Callee
	if call.Chosen != nil {
		name, err := call.Chosen.Text(seen)
		if err != nil {
			return err
		}
		name = strings.TrimSpace(name)
		if !slices.Contains(call.Choices, name) {
			return fmt.Errorf("%s gave %q, but fsm.agents allows only these in state %s: %s",
				call.Chosen, codec.Cut(name, 80), s.Name, strings.Join(call.Choices, ", "))
		}
		c.Callee = name
	}
	c.Item += r.givenDigest(s, call, seen)
	if c.Objective, err = seen.expand(s.Description, inline); err != nil {
		return err
	}
	switch {
	case r.Visit.Input != nil: // the record holds it once, for all the calls
	case call.Input != nil:
		c.Input, err = seen.expand(call.Input, inline)
	case s.Kind == compiled.ForEach:
		text, isText := seen.item.(string)
		if !isText {
			text = schemas.JSON(seen.item)
		}
		c.Input = new(schemas.Value)
		*c.Input, err = r.values.hold(text, inline)
	}
	if err != nil {
		return err
	}
	return r.prepareWith(c, call, seen, inline)
}

// prepareWith sets a child machine's input fields.
func (r *Fold) prepareWith(c *stored.Call, call *compiled.Call, seen scope, inline int) (err error) {
	if call.With == nil && r.Visit.With == nil {
		return nil
	}
	offers := map[string]Offer{}
	for _, b := range call.With {
		if offers[b.Name], err = seen.offer(b.Value); err != nil {
			return err
		}
	}
	if r.Visit.With != nil {
		plain, err := r.values.load(*r.Visit.With)
		if err != nil {
			return err
		}
		mapped, _ := plain.(map[string]any)
		for name, v := range mapped {
			offers[name] = Offer{Value: schemas.Value{Inline: v}}
		}
	}
	child := r.machineOf(c.Callee)
	if len(offers) == 0 || child == nil && (call.Chosen != nil || r.callee(c.Callee) != nil) {
		return nil
	}
	if child == nil {
		return fmt.Errorf("`with` sets a machine's fields, but no machine %s was defined when the run started", c.Callee)
	}
	changes, err := r.inputs(child, offers)
	c.With = r.childFields(changes, inline)
	return err
}

// childFields returns a child's input fields as its call keeps them.
func (r *Run) childFields(changes []change, inline int) map[string]schemas.Value {
	fields := map[string]schemas.Value{}
	for _, given := range changes {
		var v schemas.Value
		if given.value != nil {
			v = *given.value
		}
		if refs.Size(v) > int64(inline) {
			v = r.values.shrink(v, given.field)
		}
		fields[given.field.Name] = v
	}
	return fields
}

// workSucceeded takes a call's result, all or nothing. An error means that it does not fit.
func (r *Fold) workSucceeded(c *stored.Call, o outcome) error {
	s, input := r.state(), r.inputOf(c)
	changes, err := r.writes(c, o)
	if err != nil {
		return err
	}
	output, err := r.takeOutput(c, o)
	if err != nil {
		return fmt.Errorf("its output: %w", err)
	}
	if into := declared(s, c.Index).Into; into != nil && s.Kind != compiled.ForEach {
		saved, err := r.replaceInto(c, into, Offer{Value: output, Text: true})
		if err != nil {
			return err
		}
		changes = append(changes, saved)
	}
	r.Visit.Private = r.Visit.Private || o.private || isPrivate(declared(s, c.Index).Into)
	data, err := o.data()
	if err == nil && isFanOut(s) {
		err = r.keepResult(s, c, output, data)
	} else if err == nil {
		err = r.setLast(output, data)
	}
	if err != nil {
		return fmt.Errorf("its result: %w", err)
	}
	r.Visit.Succeeded++
	if r.Outer {
		r.adopt(c, o.context)
	}
	r.noteCall(c, r.written(c.Callee, changes...))
	r.remember(c, input, &output)
	return nil
}

func (r *Fold) takeOutput(c *stored.Call, o outcome) (schemas.Value, error) {
	if f := r.binary(c); f != nil {
		blob, err := r.blob(f, o.output)
		if blob == nil {
			return schemas.Value{Inline: ""}, err
		}
		return *blob, err
	}
	if c.Child {
		return o.output, nil
	}
	return r.takeText(o.output)
}

// binary returns the blob field that a call's output goes to, if it goes to one.
func (r *Run) binary(c *stored.Call) (f *compiled.Field) {
	if c.Role == stored.RoleWork {
		f = declared(r.state(), c.Index).Into
	} else if fields := r.writable(c); c.Role == stored.RoleTurn && len(fields) > 0 {
		f = fields[0]
	}
	if f == nil || f.Type != schemas.TypeBlob {
		return nil
	}
	return f
}

func (r *Fold) setLast(output schemas.Value, data any) error {
	var held *schemas.Value
	if data != nil {
		v, err := r.values.hold(data, inlineBytes)
		if err != nil {
			return err
		}
		held = &v
	}
	if r.Visit.Found == nil && r.Parent == nil { // only a root is given new values
		r.Visit.Found = &stored.Last{Output: r.Output, Data: r.Data, Private: r.PrivateOutput}
	}
	r.Output, r.Data, r.PrivateOutput = &output, held, r.Visit.Private
	return nil
}

// workFailed closes a state's call that has failed for good, and returns the state's error, if it is one.
func (r *Fold) workFailed(c *stored.Call, err *schemas.Error) *schemas.Error {
	r.abandon(c)
	if s := r.state(); isFanOut(s) {
		return r.branchFailed(s, c, err)
	}
	return err
}

// abandon tidies up after a state's call that will have no result.
func (r *Fold) abandon(c *stored.Call) {
	s := r.state()
	if into := declared(s, c.Index).Into; into != nil && s.Kind != compiled.ForEach {
		r.clearInto(c, into)
	}
	if c.Unknown {
		r.remember(c, r.inputOf(c), nil)
	}
}

func branchName(s *compiled.State, c *stored.Call) string {
	return cmp.Or(declared(s, c.Index).Name, c.Callee)
}

// adopt gives an outer run the fields of the attempt that has completed.
func (r *Fold) adopt(c *stored.Call, context map[string]schemas.Value) {
	for name, v := range context {
		r.keep(c.Callee, change{field: &compiled.Field{Field: schemas.Field{Name: name}}, value: &v})
	}
}
