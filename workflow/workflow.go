// Package workflow builds machines in Go, with Go functions as actions, conditions, hooks, mappers
// and compensations.
//
// A workflow compiles to the same machine as a YAML definition, and gets the same check. Each of its
// functions is an agent that an ordinary worker serves, so any number of copies of the program share
// the load. A function is bound by its place, such as "desk.refund.do" for the action of the state
// refund in the workflow desk: a new build serves the runs that an old one started, and a run whose
// function is gone waits for it and says so.
//
// Like any stage, a function runs again if its worker dies before the result is stored. What it sets
// is stored with its result, all or nothing.
package workflow

import (
	"runtime"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Workflow is a machine under construction. It is not safe for concurrent use, but it may be changed
// after [Workflow.Apply] and applied again, which makes a new revision.
type Workflow struct {
	// Version and Description are labels for people.
	Version, Description string
	// Schedule starts runs by the clock, if it has a Cron. The default Timezone is UTC.
	Schedule struct{ Cron, Timezone, Input string }
	// Triggers start runs, or answer them, when messages come.
	Triggers []Trigger
	// Policy has the keys of a machine's policy that have no method. The zero value of each is its default.
	Policy struct {
		// Share is a template for whose turn the run's calls wait in, such as a customer's.
		Share    string
		Priority schemas.Priority
		// Concurrency, if any of it is set, lets Max runs with one Key be under way. Key is a template. Busy is "queue",
		// "reject" or "replace". With Lend, a run that waits for a person or an event lends its place.
		Concurrency struct {
			Key  string
			Max  int
			Busy string
			Lend bool
		}
		// OnFailure is "undo" or "hold", with which a failed run undoes nothing, and waits to be retried or cancelled.
		// The default is "undo", but a child does as its parent.
		OnFailure string
		// These bound the agents of [State.Require].
		MaxExchangesPerStage, MaxExchangesPerAgentPerStage, CheckpointEvery int
	}

	name   string
	place  place
	vars   []*variable
	states []*State
	named  map[string]*State
	agents map[string]stageworker.Handler
	policy spec.PolicySpec
}

// place is where in the user's program something was declared, for findings.
type place struct {
	file string
	line int
}

// caller returns the place of the call to the exported function that calls it.
func caller() place {
	_, file, line, _ := runtime.Caller(2)
	return place{file, line}
}

// New begins a workflow. Its runs start in the first state that is declared.
func New(name string) *Workflow {
	w := &Workflow{name: name, place: caller(), named: map[string]*State{}, agents: map[string]stageworker.Handler{}}
	w.vars = []*variable{{
		owner: w, name: metadata, place: w.place, spec: spec.FieldSpec{Type: schemas.TypeMap, Input: true, Private: true},
	}}
	return w
}

// State returns the named state, and declares it if it is new.
func (w *Workflow) State(name string) *State { return w.state(name, caller()) }

// End declares a terminal state. The run's result is the last output, unless [State.Output] gives another.
func (w *Workflow) End(name string) *State {
	s := w.state(name, caller())
	s.spec.Terminal = true
	return s
}

func (w *Workflow) state(name string, at place) *State {
	if w.named[name] == nil {
		w.named[name] = &State{name: name, place: at}
		w.states = append(w.states, w.named[name])
	}
	return w.named[name]
}

// Agent serves an agent that the workflow calls, such as a command or a model, beside its own functions.
func (w *Workflow) Agent(name string, handler stageworker.Handler) *Workflow {
	w.agents[name] = handler
	return w
}

// Timeout limits a whole run.
func (w *Workflow) Timeout(d time.Duration) *Workflow {
	w.policy.Timeout = schemas.Duration(d)
	return w
}

// MaxVisits limits the entries to any one state since the last answer. The default is 100; 0 is no limit.
func (w *Workflow) MaxVisits(n int) *Workflow {
	w.policy.MaxVisits = &n
	return w
}

// Budget limits what the models of a run and its children may use. A zero is no limit.
func (w *Workflow) Budget(tokens int64, cost float64) *Workflow {
	w.policy.Budget = schemas.Budget{Tokens: tokens, Cost: cost}
	return w
}

// Retention is how long an ended run is kept. The default is forever.
func (w *Workflow) Retention(d time.Duration) *Workflow {
	w.policy.Retention = schemas.Duration(d)
	return w
}

// family returns the workflow and every one that it runs, at any depth.
func (w *Workflow) family() []*Workflow {
	all := []*Workflow{w}
	for i := 0; i < len(all); i++ {
		for _, s := range all[i].states {
			for _, work := range slices.Concat(s.work, s.branches) {
				if work.child != nil && !slices.Contains(all, work.child) {
					all = append(all, work.child)
				}
			}
		}
	}
	return all
}
