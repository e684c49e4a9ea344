// Package spec is the definition language as it is written, before package machine checks it.
package spec

import (
	"encoding/json"

	"github.com/stagebell/stagebell/schemas"
)

// The types in this file, with [schemas.Agent], are the definition language. The loader, the stored form and
// the JSON Schema are all derived from them: a key without omitempty or omitzero is required, an
// "enum" tag lists the values, "min" and "max" bound a number, "zero" is a word that stands for 0, and
// comments become descriptions. Beside a type that its "for" tag does not list a key is ignored, and
// for an "only" tag it is an error.

// Definition is one YAML document of a definition file.
type Definition struct {
	// One state machine.
	FSM *FSM `json:"fsm,omitempty"`
	// Agents that workers serve, and presets.
	Agents []schemas.Agent `json:"agents,omitempty"`
}

// FSM is a state machine as it is written.
type FSM struct {
	// The name by which the machine is started or called.
	Name string `json:"name"`
	// A label of your own. The mesh numbers revisions by their content.
	Version string `json:"version,omitempty"`
	// What the machine is for.
	Description string `json:"description,omitempty"`
	// The state in which a run begins.
	InitialState string `json:"initialState"`
	// The fields that a run holds, by name.
	Context Ordered[FieldSpec] `json:"context,omitempty"`
	// Who may act in which state. If it is there, it must list every agent that a state uses.
	Agents Ordered[Permit] `json:"agents,omitzero"`
	// The agents that are the machine's own code. They may be hooks and guards, and may read and write every field.
	Functions []string `json:"functions,omitempty"`
	// The states, by name.
	States Ordered[StateSpec] `json:"states"`
	// Limits on a run.
	Policy PolicySpec `json:"policy,omitzero"`
	// When runs start by themselves.
	Schedule *Schedule `json:"schedule,omitempty"`
	// What messages from outside start runs, or answer them.
	Triggers []TriggerSpec `json:"triggers,omitempty"`
}

// FieldSpec declares a context field.
type FieldSpec struct {
	// What the field holds.
	Type schemas.Type `json:"type" enum:"string,enum,bool,int,number,list,map,json,blob"`
	// The values that an enum may take.
	Values []string `json:"values,omitempty" for:"enum"`
	// A JSON Schema that the whole value must meet.
	Schema json.RawMessage `json:"schema,omitempty" only:"json,list,map,int,number"`
	// The value at the start of a run.
	Default any `json:"default,omitempty"`
	// What the field means, for whoever writes it.
	Description string `json:"description,omitempty"`
	// Whoever starts a run may set the field.
	Input bool `json:"input,omitempty"`
	// No agent is sent the field, unless a template or attach puts it there.
	Private bool `json:"private,omitempty"`
	// Runs can be found, and their usage added up, by the field. It must be a string, enum, bool or int.
	Index bool `json:"index,omitempty"`
}

// Permit says where an agent may act.
type Permit struct {
	// The states that may summon it, call it or compensate with it.
	CanTransition []string `json:"canTransition,omitempty"`
}

// StateSpec is a state. It has at most one of requires, call, parallel and terminal; with none it only decides.
type StateSpec struct {
	// The objective that agents and people are given. A template.
	Description string `json:"description,omitempty"`
	// The fields that the run waits for.
	Requires []RequirementSpec `json:"requires,omitempty"`
	CallSpec
	// A CEL list. The call is made once for each item.
	ForEach string `json:"forEach,omitempty"`
	// How many items of forEach are worked on at once. The default is 16.
	Concurrency int `json:"concurrency,omitempty" min:"1" max:"1000"`
	// Repeats the call, each output being the next input.
	Loop *LoopSpec `json:"loop,omitempty"`
	// Calls that are made at once.
	Parallel []BranchSpec `json:"parallel,omitzero"`
	// When parallel or forEach is done: all (the default), any, settled, or a number of successes.
	Join schemas.Join `json:"join,omitempty"`
	// The limit on one attempt. Zero is no limit.
	Timeout *schemas.Duration `json:"timeout,omitempty" zero:"none"`
	// How a failed call is tried again.
	Retry *RetrySpec `json:"retry,omitempty"`
	// Who undoes this state's calls if the run fails or is cancelled.
	Compensate CompensateSpec `json:"compensate,omitzero"`
	// The run ends here.
	Terminal bool `json:"terminal,omitempty"`
	// The run's result. A template; the default is the last output.
	Output *string `json:"output,omitempty"`
	// The run fails with this message. A template.
	Fail *string `json:"fail,omitempty"`
	// Functions that are called around the state's work.
	Hooks HooksSpec `json:"hooks,omitzero"`
	// Actions on entering the state.
	OnEnter []ActionSpec `json:"onEnter,omitempty"`
	// Actions on leaving it by one of its transitions.
	OnExit []ActionSpec `json:"onExit,omitempty"`
	// The ways on. The first whose guards hold is taken.
	Transitions []EdgeSpec `json:"transitions,omitempty"`
	// The ways on after an error, once retries are used up.
	OnError []EdgeSpec `json:"onError,omitempty"`
}

// RequirementSpec is a field that a state waits for.
type RequirementSpec struct {
	// The field.
	Name string `json:"name"`
	// Who writes it: user, submitter, event, or { agent: NAME }.
	From Writer `json:"from"`
	// With false, the state may be left while the field is absent.
	Required *bool `json:"required,omitempty"`
	// The question to ask. A template.
	Label string `json:"label,omitempty"`
	// A value from before this visit is meant to count.
	Keep bool `json:"keep,omitempty"`
}

// CallSpec is a call to an agent or a machine.
type CallSpec struct {
	// The agent or machine to call. It may be a template if fsm.agents lists what it may become.
	Call string `json:"call,omitempty"`
	// What is sent: a template, or a mapping or list of them, which goes as JSON. The default is the last output, or the run's input before any call.
	Input Input `json:"input,omitempty"`
	// Blob fields that a model is sent as images or documents.
	Attach []string `json:"attach,omitempty"`
	// The field that takes the output.
	Into string `json:"into,omitempty"`
	// Values for the input fields of a called machine.
	With Ordered[any] `json:"with,omitempty"`
	// The fields that the callee may write.
	Writes []string `json:"writes,omitempty"`
}

// BranchSpec is one call of a parallel state.
type BranchSpec struct {
	// The branch's name in data. The default is the callee.
	Name string `json:"name,omitempty"`
	CallSpec
}

// LoopSpec says when a repeated call ends.
type LoopSpec struct {
	// A CEL condition that ends the loop. It is tested after each call.
	Until string `json:"until,omitempty"`
	// The most calls; without until, the number of calls.
	Max int `json:"max" min:"1"`
}

// RetrySpec is a retry policy.
type RetrySpec struct {
	// How many tries, the first included. The default is 1.
	Attempts int `json:"attempts,omitempty" min:"1"`
	// The first wait, which then doubles. The default is 1s.
	Backoff *schemas.Duration `json:"backoff,omitempty"`
	// The longest wait. The default is 5m, or backoff if that is longer.
	MaxBackoff *schemas.Duration `json:"maxBackoff,omitempty"`
}

// CompensateSpec says how a call is undone.
type CompensateSpec struct {
	// The agent or machine that undoes it.
	Call string `json:"call"`
	// What is sent. A template or a mapping of them, which can also read undo.key, undo.input and undo.finished.
	// The default is the call's output or, if it did not finish, its input.
	Input Input `json:"input,omitempty"`
	// How a failed undo is tried again. The default is the state's retry.
	Retry *RetrySpec `json:"retry,omitempty"`
	// The limit on one attempt. Zero is no limit.
	Timeout *schemas.Duration `json:"timeout,omitempty" zero:"none"`
}

// HooksSpec names functions of the machine.
type HooksSpec struct {
	Enter  string `json:"enter,omitempty"`  // Called first.
	Input  string `json:"input,omitempty"`  // Its output is the input of the state's calls, and its data their with.
	Output string `json:"output,omitempty"` // Called when the work is done.
	Exit   string `json:"exit,omitempty"`   // Called last, before the edges are tried.
}

// EdgeSpec is a way from one state to another.
type EdgeSpec struct {
	// The state to enter.
	ToState string `json:"toState"`
	// Conditions that must all hold.
	Guards []GuardSpec `json:"guards,omitempty"`
	// Edges with a higher priority are tried first. The default is 0.
	Priority int `json:"priority,omitempty"`
	// The edge is tried once the visit is this old, even if the state's work is not done.
	After *schemas.Duration `json:"after,omitempty"`
	// Actions on taking the edge.
	OnTransition []ActionSpec `json:"onTransition,omitempty"`
}

// The backends of a guard.
const (
	BackendCEL      = "cel"
	BackendFunction = "function"
)

// GuardSpec is a condition on an edge.
type GuardSpec struct {
	// What decides. The default is cel.
	Backend string `json:"backend,omitempty" enum:"cel,function"`
	// A CEL condition, or the name of one of the machine's functions.
	Expression string `json:"expression"`
}

// ActionSpec is exactly one of assign, append and emit.
type ActionSpec struct {
	// Replaces the values of fields. "" or null clears one.
	Assign Ordered[any] `json:"assign,omitzero"`
	// Adds items to lists, and keys to maps.
	Append Ordered[any] `json:"append,omitzero"`
	// Publishes an event.
	Emit *EmitSpec `json:"emit,omitempty"`
}

// EmitSpec is an event of the user's own.
type EmitSpec struct {
	Type string `json:"type"`           // The last token of the event's subject.
	Data any    `json:"data,omitempty"` // Any value. Templates in it are expanded.
}

// PolicySpec bounds a run.
type PolicySpec struct {
	// The most exchanges in one visit to a requires state. The default is 30.
	MaxExchangesPerStage int `json:"maxExchangesPerStage,omitempty" min:"1"`
	// The same, for one agent. The default is 15.
	MaxExchangesPerAgentPerStage int `json:"maxExchangesPerAgentPerStage,omitempty" min:"1"`
	// How many exchanges pass between saved transcripts. The default is 1.
	CheckpointEvery int `json:"checkpointEvery,omitempty" min:"1"`
	// The most entries to one state since a person or an event last wrote. The default is 100; 0 is no limit.
	MaxVisits *int `json:"maxVisits,omitempty" min:"0"`
	// The most that the run and its children may spend.
	Budget schemas.Budget `json:"budget,omitzero"`
	// The limit on the whole run.
	Timeout schemas.Duration `json:"timeout,omitempty" zero:"none"`
	// How long an ended run is kept. The default is forever.
	Retention schemas.Duration `json:"retention,omitempty" zero:"forever"`
	// Whose turn the run's calls wait in, such as a customer's. A template, worked out at the start.
	Share string `json:"share,omitempty"`
	// Calls of a higher priority go first. The default is normal.
	Priority schemas.Priority `json:"priority,omitempty" enum:"low,normal,high"`
	// How many runs may be under way at once.
	Concurrency *ConcurrencySpec `json:"concurrency,omitempty"`
	// With hold, a run that fails outside a fail state undoes nothing, and waits to be retried or cancelled.
	// The default is undo, but a child does as its parent.
	OnFailure string `json:"onFailure,omitempty" enum:"undo,hold"`
}

// The values of policy.onFailure.
const (
	OnFailureUndo = "undo"
	OnFailureHold = "hold"
)

// ConcurrencySpec bounds the runs of a machine that are under way.
type ConcurrencySpec struct {
	// Runs count together if this is the same. A template, worked out at the start. Without it, all runs do.
	Key string `json:"key,omitempty"`
	// How many runs with one key may be under way. The default is 1.
	Max int `json:"max,omitempty" min:"1"`
	// What a further start does: it waits its turn (the default), is refused, or cancels the older runs.
	Busy string `json:"busy,omitempty" enum:"queue,reject,replace"`
	// A run that waits for a person or an event lends its place, and goes first when it is answered.
	Lend bool `json:"lend,omitempty"`
}

// Schedule starts runs of a machine by the clock.
type Schedule struct {
	// When: minute, hour, day, month and weekday, with seconds before them if you like; or @daily, @every 90s and the like.
	Cron string `json:"cron"`
	// The IANA name of the zone that cron is read in. The default is UTC.
	Timezone string `json:"timezone,omitempty"`
	// Each run's input.
	Input string `json:"input,omitempty"`
}
