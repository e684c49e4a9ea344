package scenario

import (
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// The types in this file are the format of a test file. Their tags and comments mean what those of
// spec.Definition do, and schemas/test.schema.json is derived from them.

// TestFile is one YAML document of a *.test.yaml.
type TestFile struct {
	// The files and folders to load, from this file's folder. The default is that folder.
	Definitions []string `json:"definitions,omitempty"`
	// What the tests run. The default is the one machine that no other calls.
	Machine string `json:"machine,omitempty"`
	// Each test is one run.
	Tests []Test `json:"tests"`
}

// Test is one run: how it begins, what happens to it, and what comes of it.
type Test struct {
	// What the test shows.
	Name string `json:"name"`
	// The run's input. A list or a mapping stands for its JSON.
	Input any `json:"input,omitempty"`
	// The fields at the start. Without from, only those with input: true.
	Context spec.Ordered[any] `json:"context,omitempty"`
	// Where the run begins, in place of the initial state.
	From *Beginning `json:"from,omitempty"`
	// The replies of each agent. A machine that is listed here is not run.
	Agents spec.Ordered[[]Response] `json:"agents,omitempty"`
	// What people, other systems and the clock do, in order.
	Steps []Move `json:"steps,omitempty"`
	// What must hold at the end.
	Expect Outcome `json:"expect"`
}

// Beginning is a state to begin in, and what the run is to remember of the way there.
type Beginning struct {
	// The state to enter. Its onEnter runs.
	State string `json:"state"`
	// The output of the last call.
	Output any `json:"output,omitempty"`
	// The data of the last call.
	Data any `json:"data,omitempty"`
	// How often each state has been entered before.
	Visits spec.Ordered[int] `json:"visits,omitempty"`
}

// UnmarshalText reads the form that is only a state.
func (b *Beginning) UnmarshalText(text []byte) error {
	b.State = string(text)
	return nil
}

// Response is the reply to one attempt at a call.
type Response struct {
	// The reply is only for a call with this input.
	When *Wording `json:"when,omitempty"`
	// What the call must have been sent.
	Sent *Request `json:"sent,omitempty"`
	// The text that comes back. A list or a mapping stands for its JSON.
	Output any `json:"output,omitempty"`
	// The JSON that comes back. For a machine, its final context.
	Data any `json:"data,omitempty"`
	// The fields that the agent writes.
	Set spec.Ordered[any] `json:"set,omitempty"`
	// The attempt fails.
	Error *Fault `json:"error,omitempty"`
	// The agent uses one of its tools, and then goes on with the next reply.
	Uses *Use `json:"uses,omitempty"`
	// How long the attempt takes. Past the call's timeout, it times out.
	Takes schemas.Duration `json:"takes,omitempty"`
	// The tokens that the attempt uses.
	Tokens int64 `json:"tokens,omitempty" min:"0"`
	// What the attempt costs.
	Cost float64 `json:"cost,omitempty" min:"0"`
	// The reply is never used up.
	Repeat bool `json:"repeat,omitempty"`
}

// UnmarshalText reads the form that is only an output.
func (r *Response) UnmarshalText(text []byte) error {
	r.Output = string(text)
	return nil
}

// Use is a model's choice of a tool. It waits for approval if the tool's needs_approval says so, and a tool that is an agent is called.
type Use struct {
	// The tool's name in the agent's entry.
	Tool string `json:"tool"`
	// What the model gives it.
	Arguments any `json:"arguments,omitempty"`
	// The arguments that it must run with, but for its with; or false, if it must be rejected.
	Ran any `json:"ran,omitempty"`
}

// Request is what a call is sent.
type Request struct {
	// The call's input.
	Input *Wording `json:"input,omitempty"`
	// Some fields that an agent is sent, or a machine's with. Null is absent.
	Context spec.Ordered[any] `json:"context,omitempty"`
}

// UnmarshalText reads the form that is only an input.
func (r *Request) UnmarshalText(text []byte) error {
	r.Input = new(Wording)
	return r.Input.UnmarshalText(text)
}

// Fault is the failure of an attempt.
type Fault struct {
	// The default is failed.
	Kind schemas.Kind `json:"kind,omitempty"`
	// What went wrong.
	Message string `json:"message,omitempty"`
	// The callee's own word for it, which guards read as error.code.
	Code string `json:"code,omitempty"`
	// Another attempt would not help.
	Final bool `json:"final,omitempty"`
	// The attempt may have had its effect, so it is undone like one that timed out.
	Unknown bool `json:"unknown,omitempty"`
}

// UnmarshalText reads the form that is only a message.
func (f *Fault) UnmarshalText(text []byte) error {
	f.Message = string(text)
	return nil
}

// Wording is a whole text, or a part of one.
type Wording struct {
	Whole *string `json:"-"`
	// A part of the text.
	Contains string `json:"contains"`
}

// UnmarshalText reads the form that is the whole text.
func (w *Wording) UnmarshalText(text []byte) error {
	w.Whole = new(string(text))
	return nil
}

// Move is one step of a test: exactly one of answer, trigger, wait, cancel, retry and expect.
type Move struct {
	// Fields from a person or an event, all or nothing.
	Answer spec.Ordered[any] `json:"answer,omitempty"`
	// A message comes for this trigger. In a test with no input, context or from, one that starts a run starts the test's.
	Trigger string `json:"trigger,omitempty"`
	// The message's body. A list or a mapping stands for its JSON.
	Message any `json:"message,omitempty"`
	// The message's headers.
	Headers spec.Ordered[any] `json:"headers,omitempty"`
	// The trigger's when must be false for the message.
	Ignored bool `json:"ignored,omitempty"`
	// The answer or the message must be refused, for this reason.
	Refused *Wording `json:"refused,omitempty"`
	// This much time passes.
	Wait *schemas.Duration `json:"wait,omitempty"`
	// The run is cancelled or, if it is held, undone.
	Cancel bool `json:"cancel,omitempty"`
	// The run has failed, and is taken on from there.
	Retry bool `json:"retry,omitempty"`
	// What must hold at this point.
	Expect *Outcome `json:"expect,omitempty"`
}

// Outcome is what a test expects of its run. What it leaves out is not compared.
type Outcome struct {
	// At the end of a test the default is completed or, beside error, held or waiting, failed or waiting.
	Status schemas.Status `json:"status,omitempty" enum:"running,waiting,completed,failed,cancelled"`
	// Whether the run has failed, and is held.
	Held *bool `json:"held,omitempty"`
	// Where the run stands, or ended.
	State string `json:"state,omitempty"`
	// Every state that was entered, in order.
	Path []string `json:"path,omitempty"`
	// The whole values of some fields. Null is absent.
	Context spec.Ordered[any] `json:"context,omitempty"`
	// The run's result. Null is none.
	Output *Wording `json:"output,omitempty"`
	// The run's error.
	Error *Failure `json:"error,omitempty"`
	// The fields that the run and its children wait for from people and events, in any order.
	Waiting []string `json:"waiting,omitempty"`
	// The states whose calls were compensated, in order.
	Compensated []string `json:"compensated,omitempty"`
	// The events of emit actions, in order.
	Emitted []Emission `json:"emitted,omitempty"`
}

// Failure is what a test expects of the run's error.
type Failure struct {
	// The error's kind.
	Kind schemas.Kind `json:"kind,omitempty"`
	// Its message.
	Message *Wording `json:"message,omitempty"`
	// The callee's own word for it.
	Code string `json:"code,omitempty"`
	// The state in which it arose.
	State string `json:"state,omitempty"`
	// The states whose compensation failed.
	Uncompensated []string `json:"uncompensated,omitempty"`
}

// UnmarshalText reads the form that is only a message.
func (f *Failure) UnmarshalText(text []byte) error {
	f.Message = new(Wording)
	return f.Message.UnmarshalText(text)
}

// Emission is an event of an emit action.
type Emission struct {
	// The event's type.
	Type string `json:"type"`
	// Its whole data.
	Data any `json:"data,omitempty"`
}

// UnmarshalText reads the form that is only a type.
func (e *Emission) UnmarshalText(text []byte) error {
	e.Type = string(text)
	return nil
}
