package reducer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// inputArgument is the argument that stands for a callee's input.
const inputArgument = "input"

// neededCall returns the call that a need names, if the catalog allows it. A [*schemas.Error] is the need's outcome.
func (r *Run) neededCall(c *stored.Call, need *schemas.Need, inline int) (call stored.Call, err error) {
	caller := r.callee(c.Callee)
	tool := caller.Tool(need.Call)
	if tool == nil || tool.Callee == "" {
		return call, notCallable(caller, need.Call)
	}
	callee := r.callee(tool.Callee)
	switch {
	case callee == nil:
		return call, fmt.Errorf("%s was not defined when the run started", tool.Callee)
	case r.Parent != nil && r.Parent.Depth >= schemas.MaxNesting:
		return call, tooDeep(tool.Callee)
	}
	arguments, err := r.arguments(need.Arguments)
	if err != nil {
		return call, err
	}
	hidden, err := r.arguments(c.Hidden[tool.Name])
	if err != nil {
		return call, err
	}
	call = stored.Call{
		Role: stored.RoleNeed, Callee: tool.Callee, Index: c.Index, Key: digest([]byte(r.key(c) + " need " + tool.Name + " " + need.ID)),
		For: &stored.Use{N: c.N, ID: need.ID, Tool: tool.Name, Thread: r.threadOf(c), Item: r.inItem(c), Undo: c.Role == stored.RoleUndo},
	}
	arguments = maps.Clone(arguments)
	maps.DeleteFunc(arguments, func(name string, _ any) bool { return tool.Hides(name) })
	m := withFields(callee)
	if m != nil {
		if call.With, err = r.parameters(m, arguments, hidden, inline); err != nil {
			return call, errorOf(schemas.KindInvalidOutput, "%v", err)
		}
	}
	maps.Copy(arguments, hidden)
	input, err := r.neededInput(m, need.Input, arguments, inline)
	if err != nil {
		return call, fmt.Errorf("its input: %w", err)
	}
	call.Input = &input
	return call, nil
}

// withFields returns a callee's machine if that has input fields. Any other takes arguments as an agent does.
func withFields(callee *compiled.Callee) *compiled.Machine {
	if callee == nil || callee.Machine == nil || !slices.ContainsFunc(callee.Machine.Fields, func(f *compiled.Field) bool { return f.Input }) {
		return nil
	}
	return callee.Machine
}

func notCallable(caller *compiled.Callee, name string) error {
	var names []string
	for i := 0; caller != nil && i < len(caller.Tools); i++ {
		if caller.Tools[i].Callee != "" {
			names = append(names, caller.Tools[i].Name)
		}
	}
	return fmt.Errorf("it may not call %q: in the run's revision, its entry's calls and tools allow %s",
		codec.Cut(name, schemas.MaxNameLength), cmp.Or(strings.Join(names, ", "), "nothing"))
}

// isInput reports whether an argument is a callee's input, and none of its fields.
func isInput(m *compiled.Machine, name string) bool {
	f := m.Field(name)
	return name == inputArgument && (f == nil || !f.Input)
}

// parameters checks a machine's input fields. Its error says nothing of those that are hidden.
func (r *Run) parameters(m *compiled.Machine, arguments, hidden map[string]any, inline int) (map[string]schemas.Value, error) {
	for _, name := range sortedKeys(arguments) {
		if f := m.Field(name); !isInput(m, name) && (f == nil || !f.Input) {
			return nil, fmt.Errorf("%s has no parameter %q", m.Name, codec.Cut(name, schemas.MaxNameLength))
		}
	}
	given, err := r.inputs(m, fieldOffers(m, arguments))
	if err != nil {
		return nil, err
	}
	more, err := r.inputs(m, fieldOffers(m, hidden))
	if err != nil {
		return nil, fmt.Errorf("what the tool's with gives does not fit %s", m.Name)
	}
	return r.childFields(append(given, more...), inline), nil
}

func fieldOffers(m *compiled.Machine, arguments map[string]any) map[string]Offer {
	offers := make(map[string]Offer, len(arguments))
	for name, v := range arguments {
		if !isInput(m, name) {
			offers[name] = Offer{Value: schemas.Value{Inline: v}}
		}
	}
	return offers
}

// neededInput is the text that a callee gets. An agent has no fields, so it gets any arguments as that.
func (r *Run) neededInput(m *compiled.Machine, input schemas.Value, arguments map[string]any, inline int) (schemas.Value, error) {
	given, named := arguments[inputArgument]
	if named && (m == nil || isInput(m, inputArgument)) {
		input = schemas.Value{Inline: codec.Text(given)}
	}
	asJSON := m == nil && (len(arguments) > 1 || len(arguments) == 1 && !named)
	if _, isBlob := refs.Blob(input); isBlob && !asJSON {
		return input, nil
	}
	input, err := r.takeText(input)
	if err != nil || !asJSON && input.Ref != nil {
		return input, err
	}
	text, err := r.values.text(input)
	if asJSON && err == nil {
		if !named && text != "" {
			arguments[inputArgument] = text
		}
		text = codec.JSON(arguments)
	}
	if err != nil {
		return input, err
	}
	return r.values.hold(text, inline)
}

// callerOf returns the suspended call that needs another.
func (r *Run) callerOf(c *stored.Call) *stored.Call {
	return &r.Calls[slices.IndexFunc(r.Calls, func(caller stored.Call) bool { return resumes(&caller) && caller.Suspension.N == c.For.N })]
}

// needReturned takes the report of a needed child that has completed.
func (r *Fold) needReturned(i int, m Report) {
	c := &r.Calls[i]
	outcome := &schemas.Outcome{Value: orBlank(m.Output)}
	caller := r.callerOf(c)
	inline := inlineFor(len(caller.Suspension.Needs) * len(r.Calls))
	data, err := r.neededData(c, r.callee(caller.Callee).Tool(c.For.Tool), m)
	if err == nil && outcome.Value.Ref == nil {
		outcome.Value, err = r.values.hold(outcome.Value.Inline, inline)
	}
	if err == nil && data != nil {
		outcome.Data = new(schemas.Value)
		*outcome.Data, err = r.values.hold(data, inline)
	}
	if err != nil {
		r.attemptFailed(i, errorOf(schemas.KindInvalidOutput, "%s: its result: %v", c.Callee, err))
		return
	}
	r.values.push(&caller.Suspension.Done, inline, r.haltedEntry(c))
	if c.Run != "" {
		r.settleHalted(c)
	}
	closed := r.close(i)
	r.noteCall(&closed, schemas.Event{Type: schemas.EventWritten})
	r.settleNeed(&closed, outcome)
}

// neededData leaves out the child's fields that a worker may not see.
func (r *Run) neededData(c *stored.Call, tool *compiled.Tool, m Report) (any, error) {
	child := r.machineOf(c.Callee)
	if child == nil {
		return r.values.load(*cmp.Or(m.Data, &schemas.Value{}))
	}
	m.Context = maps.Clone(m.Context)
	maps.DeleteFunc(m.Context, func(name string, _ schemas.Value) bool { return isPrivate(child.Field(name)) || tool.Hides(name) })
	return r.childData(c.Callee, m)
}

// neededError is a child's error as a worker may see it. The cut comes last, since it could split a hidden value.
func (r *Run) neededError(c *stored.Call, err *schemas.Error) *schemas.Error {
	message := codec.Cut(r.maskHidden(r.callerOf(c), c.For.Tool, err.Message), inlineBytes)
	if err.Private {
		message = c.Callee + " has failed. The cause is in the run's history, since it may quote a hidden or private value."
	}
	return &schemas.Error{Kind: err.Kind, Message: message, Code: err.Code}
}

// settleNeed tells a suspended call what has come of one that it needs, which is closed.
func (r *Fold) settleNeed(c *stored.Call, outcome *schemas.Outcome) {
	outcome.Usage = neededUsage(c)
	caller := r.callerOf(c)
	outcome.TookMS = r.now.Sub(caller.Suspension.Since).Milliseconds()
	r.meet(caller, c.For.ID, outcome)
}
