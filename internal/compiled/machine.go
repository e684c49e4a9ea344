// Package compiled holds machines as the reducer runs them. Package machine makes them, from definitions.
package compiled

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/schemas"
)

// Callee is what a name stands for. It is immutable, and safe to share.
type Callee struct {
	Name string
	// Machine is nil for an agent that workers serve.
	Machine *Machine
	// Retry and Timeout come from an agents entry, and hold for calls whose state sets none.
	Retry   *Retry
	Timeout time.Duration
	// Concurrency and Interval, between two beginnings, bound an agent's calls over all workers. Zero is no limit.
	Concurrency int
	Interval    time.Duration
	// Tokens may be reported in each TokenPeriod before new calls wait.
	Tokens      int64
	TokenPeriod time.Duration
	// Memory is the namespace of its memory, if its entry names one.
	Memory string

	// Tools has only those of an agent's tools that need approval, hide arguments, or are other callees.
	Tools []Tool

	reads      atomic.Pointer[reads]
	single     sync.Once
	singleCall *Machine
}

// Runs returns the machine of a run of the callee. That of an agent, or of an outer run, is one call to it.
func (c *Callee) Runs(outer bool) *Machine {
	if c.Machine != nil && !outer {
		return c.Machine
	}
	c.single.Do(func() { c.singleCall = singleCall(c.Name) })
	return c.singleCall
}

// Machine is a checked state machine, from an fsm block or from a preset.
type Machine struct {
	Name        string
	Version     string
	Description string
	Initial     *State
	Fields      []*Field  // as declared
	States      []*State  // as declared
	Policy      Policy    // with defaults filled in
	Schedule    *Schedule // nil for none
	Triggers    []*Trigger
	// Functions are the agents that are the machine's own code. They see the whole scope, private
	// fields too, and may write or assign any field.
	Functions map[string]bool
	// Preset means that it stands for an entry of agents, so that any fields are not the user's.
	Preset bool
	// Data says what a caller gets as data when a run completes.
	Data DataSource

	FieldsByName map[string]*Field
	StatesByName map[string]*State
}

// DataSource is the part of a completed run that is its caller's data.
type DataSource int

// The sources of data.
const (
	DataOfContext  DataSource = iota // the present fields
	DataOfLastCall                   // as a sequential or loop preset hands on its last output
	DataOfOutput                     // the JSON that a preset's model has answered with
)

// Field returns the named field, or nil.
func (m *Machine) Field(name string) *Field { return m.FieldsByName[name] }

// State returns the named state, or nil.
func (m *Machine) State(name string) *State { return m.StatesByName[name] }

// Field is a context field.
type Field struct {
	schemas.Field
	Default any // a plain value that fits the field; nil for none
	Input   bool
	Private bool
	Index   bool
	Event   bool // some state requires it from an event
	// Attached means that some state sends the blob to a model.
	Attached bool
	// Validate applies the field's schema to a whole value, and names the place of each fault, such
	// as tags[1]. It is nil if there is no schema.
	Validate func(value any) error
	// MayGrow is there with Validate. If it reports true, a list of count items, or a map, meets the schema with more too.
	// It seldom needs the items.
	MayGrow func(more any, count int, items func() ([]any, error)) bool
	// Shape is what the field's schema lets expressions expect. It is nil if there is no schema.
	Shape expr.Shape
}

// Policy bounds a run. A zero MaxVisits, Budget, Timeout or Retention is no limit.
type Policy struct {
	MaxExchangesPerStage         int
	MaxExchangesPerAgentPerStage int
	CheckpointEvery              int
	MaxVisits                    int
	BudgetTokens                 int64
	BudgetCost                   float64
	Timeout                      time.Duration
	Retention                    time.Duration

	// Share, like the key of Concurrency, reads only what a run has at its start. It is nil for none.
	Share       *expr.Template
	Priority    schemas.Priority // empty for the default
	Concurrency *Concurrency     // nil for no limit
	// Hold means that a run which fails outside a fail state undoes nothing, and NeverHold that it undoes
	// whatever the rest of its tree does. With neither, it goes by its tree.
	Hold, NeverHold bool
}

// Concurrency lets Max root runs of a machine with one key be under way.
type Concurrency struct {
	Key  *expr.Template // nil if all runs count together
	Max  int
	Busy Busy
	Lend bool
}

// Busy is what a start does when its key has no free place.
type Busy int

// The values of busy.
const (
	BusyQueue Busy = iota
	BusyReject
	BusyReplace
)

// Kind is what a state does.
type Kind int

// The kinds of state.
const (
	Decision Kind = iota // nothing; with an after edge, a sleep
	Requires
	Single   // one call
	Loop     // Calls in order, round after round
	Parallel // Calls at once
	ForEach  // one call for each item
	Terminal
)

// State is one state of a machine. A nil template or expression was not given.
type State struct {
	Name        string
	Kind        Kind
	Description *expr.Template
	// Counted means that the state is on a cycle, or that an expression reads its visits. Records
	// keep no count for other states.
	Counted bool

	OnEnter, OnExit []Action
	Hooks           Hooks
	// Transitions and OnError are in the order to try: by priority, then as declared.
	Transitions, OnError []*Edge

	Requires []Requirement
	Input    *expr.Template // of a Requires state; calls have their own
	Attach   []*Field       // likewise

	Calls       []Call
	Items       *expr.Expr // of ForEach
	Concurrency int        // of ForEach, with the default filled in
	Join        Join
	Until       *expr.Expr // of Loop, tested after each round
	Max         int        // rounds of Loop

	Retry      *Retry
	Timeout    *time.Duration // a zero that was written overrides the callee's
	Compensate *Compensation

	Output, Fail *expr.Template // of Terminal

	// Stage is the state's place in a sequential preset, from 0.
	Stage int
	// ErrorPrefix goes before the message of an error that ends the run in this state.
	ErrorPrefix string
}

// Compensation says how a state's calls are undone. What is nil was not given.
type Compensation struct {
	Callee  string
	Input   *expr.Template
	Retry   *Retry
	Timeout *time.Duration
}

// Hooks name functions that are called in turn around a state's work: Enter, Input, the work, Output,
// Exit, and then the edges. Input's output is the input of the state's calls, and its data their
// `with`. A terminal state has only Enter.
type Hooks struct{ Enter, Input, Output, Exit string }

// Requirement is a field that a state waits for.
type Requirement struct {
	Field    *Field
	From     schemas.From
	Agent    string
	Required bool
	Label    *expr.Template
}

// Call is one call of a state.
type Call struct {
	// Callee is empty when Chosen gives the name at run time, which must then be one of Choices.
	Callee  string
	Chosen  *expr.Template
	Choices []string
	// Name is the branch's name or, in a preset, the sub-agent's own id. Empty means the callee.
	Name   string
	Input  *expr.Template
	Attach []*Field
	Into   *Field
	With   []Binding
	Writes []*Field
}

// Binding gives a name its value.
type Binding struct {
	Name  string
	Value *expr.Tree
}

// Join says when a fan-out is done.
type Join struct {
	Need    int  // successes; 0 is all of them
	Settled bool // wait for all, and never fail
}

// Retry says how often a call is tried. Defaults are filled in.
type Retry struct {
	Attempts            int
	Backoff, MaxBackoff time.Duration
}

// Edge is a transition.
type Edge struct {
	// ID numbers a state's edges from 1 as declared: its transitions, then its onError edges.
	ID           int
	To           *State
	Priority     int
	Guards       []Guard
	After        time.Duration
	Timed        bool // it has an after, which may be zero
	OnTransition []Action
}

// Guard is an expression, or the name of a function whose output is "true" or "false".
type Guard struct {
	Expr     *expr.Expr
	Function string
}

// Action is exactly one of assign, append and emit.
type Action struct {
	Assign, Append []Binding
	Emit           *Emit
}

// Emit is an event of the user's own.
type Emit struct {
	Type schemas.EventType
	Data *expr.Tree
}

// Callees returns, sorted, every name that the machine may summon, call or compensate with, and its functions.
func (m *Machine) Callees() []string {
	var names []string
	for name := range m.Functions {
		names = append(names, name)
	}
	for _, s := range m.States {
		if s.Compensate != nil {
			names = append(names, s.Compensate.Callee)
		}
		for _, r := range s.Requires {
			names = append(names, r.Agent)
		}
		for _, c := range s.Calls {
			names = append(append(names, c.Callee), c.Choices...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
