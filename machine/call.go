package machine

import (
	"cmp"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

const defaultConcurrency = 16

func (c *compiler) calls(n *node, extra expr.Extra) {
	decl := n.spec
	if c.Has(&decl.Compensate) {
		n.Compensate = c.compensation(n)
	}
	if c.Has(&decl.Parallel) {
		c.branches(n)
	}
	if !c.Has(&decl.Call) {
		return
	}
	call := c.call(n, &decl.CallSpec, extra)
	n.Calls = append(n.Calls, call)
	if c.Has(&decl.ForEach) {
		n.Join, n.Concurrency = joinOf(decl.Join), cmp.Or(decl.Concurrency, defaultConcurrency)
		if f := call.Into; f != nil && f.Type != schemas.TypeList && f.Type != schemas.TypeJSON {
			c.Errorf(&decl.Into, "forEach stores a list of outputs, but field %q is of type %s: make it a list", f.Name, f.Type)
		}
	}
	if loop := decl.Loop; loop != nil {
		n.Until, n.Max = c.condition(&loop.Until, expr.Iteration), loop.Max
	}
}

func (c *compiler) compensation(n *node) *compiled.Compensation {
	decl := &n.spec.Compensate
	if *decl == (spec.CompensateSpec{}) && !c.Has(&decl.Call) && !c.Damaged(decl) {
		c.Errorf(decl, "compensate has no value: name the agent or machine that undoes the call")
		return nil
	}
	if _, short := c.Scalar(decl); short || c.Bad(decl) {
		c.Alias(&decl.Call, decl)
	}
	undo := &compiled.Compensation{
		Callee: c.actor(&decl.Call, n.State), Input: c.input(&decl.Input, expr.Undo), Timeout: (*time.Duration)(decl.Timeout),
	}
	c.urlKeys(decl.Call, &decl.Input)
	if r := decl.Retry; r != nil {
		undo.Retry = c.retry(&r.Attempts, r.Backoff, r.MaxBackoff)
	}
	return undo
}

func (c *compiler) call(n *node, decl *spec.CallSpec, extra expr.Extra) compiled.Call {
	call := compiled.Call{Input: c.input(&decl.Input, extra), Attach: c.attach(decl.Attach)}
	if isTemplate(decl.Call) {
		call.Chosen, call.Choices = c.template(&decl.Call, extra), c.permittedIn[n.State]
		if call.Choices == nil && !c.Damaged(&c.fsm.Agents) {
			c.Errorf(&decl.Call, "a name that is chosen at run time needs its choices: list each under fsm.agents, with canTransition: [%s]", n.Name)
		}
		for _, name := range call.Choices {
			c.uses = append(c.uses, use{name, &decl.Call})
		}
	} else {
		call.Callee = c.actor(&decl.Call, n.State)
		c.urlKeys(decl.Call, &decl.Input)
	}
	target := func(at *string, how string) *compiled.Field {
		f := c.field(at)
		if f != nil {
			n.work = append(n.work, effect{mention{f, at}, "the call of state " + n.Name + how})
		}
		return f
	}
	if c.Has(&decl.Into) {
		call.Into = target(&decl.Into, " stores its output there")
	}
	listed := map[*compiled.Field]bool{}
	for i := range decl.Writes {
		if f := target(&decl.Writes[i], " may write it"); f != nil && !listed[f] {
			listed[f], call.Writes = true, append(call.Writes, f)
		}
	}
	if u := c.loader.byName[decl.Call]; u != nil && u.callee.Machine != nil && len(decl.Writes) > 0 {
		c.Warnf(&decl.Writes, "writes is ignored, since %q is a machine, which has only its own fields: use into, or assign from data", decl.Call)
	}
	c.checkAttach(&decl.Attach, decl.Call)
	call.With = c.with(decl, extra)
	return call
}

// with checks the values against the called machine, if that is in the same set.
func (c *compiler) with(decl *spec.CallSpec, extra expr.Extra) []compiled.Binding {
	var child *Machine
	if u := c.loader.byName[decl.Call]; u != nil && len(decl.With) > 0 && !u.fieldsUnread() {
		child = u.callee.Machine
		if child == nil && u.agent.Type != "" {
			c.Warnf(&decl.With, "with is ignored, since %q is no machine: put the values in input", decl.Call)
		}
	}
	var bindings []compiled.Binding
	for i := range decl.With {
		entry := &decl.With[i]
		var f *compiled.Field
		if child != nil {
			f = child.Field(entry.Name)
		}
		switch {
		case child == nil:
			c.check(&entry.Name, naming.Check("field name", entry.Name))
		case f == nil:
			var inputs []string
			for _, f := range child.Fields[:min(len(child.Fields), 1000)] {
				if f.Input {
					inputs = append(inputs, f.Name)
				}
			}
			c.Errorf(&entry.Name, "machine %q has no input field %q: %s", child.Name, entry.Name, decode.Advice(c.Nearest(entry.Name, inputs), inputs))
		case !f.Input:
			c.Errorf(&entry.Name, "a caller may not set field %q of machine %q: declare it there with input: true", f.Name, child.Name)
		}
		bindings = append(bindings, compiled.Binding{Name: entry.Name, Value: c.assigned(&entry.Value, f, extra)})
	}
	return bindings
}

func (c *compiler) branches(n *node) {
	decl := n.spec
	if len(decl.Parallel) == 0 {
		c.Errorf(&decl.Parallel, "parallel lists no calls: add some, or remove it")
	}
	n.Join = c.joinOfBranches(&decl.Join, &decl.Parallel, len(decl.Parallel))
	shared, attached := c.input(&decl.Input, 0), c.attach(decl.Attach)
	stored, written, named := map[string]bool{}, map[string]int{}, map[string]bool{}
	for i := range decl.Parallel {
		branch := &decl.Parallel[i]
		if !c.Has(&branch.Call) {
			c.need(branch, &branch.Call, "this branch calls nobody: add call: NAME")
			continue
		}
		call := c.call(n, &branch.CallSpec, 0)
		call.Name, call.Input = branch.Name, cmp.Or(call.Input, shared)
		if !c.Has(&branch.Attach) {
			call.Attach = attached
			c.checkAttach(&decl.Attach, branch.Call)
		}
		n.Calls = append(n.Calls, call)
		if c.Has(&branch.Name) && c.check(&branch.Name, naming.Check("branch name", branch.Name)) && named[branch.Name] {
			c.Warnf(&branch.Name, "two branches are named %q, so only their index tells them apart: rename one", branch.Name)
		}
		named[branch.Name] = true

		if c.m.Field(branch.Into) != nil && stored[branch.Into] {
			c.Errorf(&branch.Into, "two parallel calls store into %q, and the slower would overwrite the other: give each a field of its own", branch.Into)
		}
		stored[branch.Into] = true
		for j, name := range branch.Writes {
			first, twice := written[name]
			if f := c.m.Field(name); twice && first != i && f != nil && !fieldtype.Collects(f.Type) && !c.untyped[f] {
				c.Errorf(&branch.Writes[j], "two parallel calls may write %q, and the slower would overwrite the other: give each a field of its own, or make it a list or a map", name)
			}
			written[name] = i
		}
	}
	for i := range decl.Parallel {
		into := &decl.Parallel[i].Into
		if writer, ok := written[*into]; ok && writer != i {
			c.Warnf(into, "another parallel call may write %q, so its value depends on which ends first: give each a field of its own", *into)
		}
	}
}

func joinOf(join schemas.Join) compiled.Join {
	if join == schemas.JoinAny {
		return compiled.Join{Need: 1}
	}
	need, _ := strconv.Atoi(string(join))
	return compiled.Join{Need: need, Settled: join == schemas.JoinSettled}
}

// joinOfBranches checks a join, and the number of calls that it is over.
func (u *unit) joinOfBranches(at *schemas.Join, list any, calls int) compiled.Join {
	if calls > schemas.MaxConcurrency {
		u.Errorf(list, "this makes %d calls at once, and the limit is %d: use forEach", calls, schemas.MaxConcurrency)
	}
	join := joinOf(*at)
	if join.Need > calls && u.Has(list) && !u.Bad(list) {
		u.Errorf(at, "join needs %d successes, but there are only %d calls: lower it", join.Need, calls)
	}
	return join
}
