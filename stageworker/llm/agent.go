// Package llm serves model agents: react entries, and the models of plan-execute and supervisor entries.
//
// An [Agent] is made from an entry of a loaded definition, and its Handle is a stageworker handler:
//
//	agent, err := llm.New(entry, llm.Config{Functions: []tool.Tool{lookUp}})
//	…
//	defer agent.Close()
//	worker.Handle(entry.ID, agent.Handle)
package llm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm/internal/guard"
	"github.com/stagebell/stagebell/stageworker/llm/internal/memory"
	"github.com/stagebell/stagebell/stageworker/llm/internal/schema"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolset"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

const (
	defaultSteps     = 30
	defaultToolBytes = 256 << 10
)

// Config is what a program adds to an entry. The zero value adds nothing.
type Config struct {
	// Model answers in place of the entry's provider. The entry's price and fallbacks still hold.
	Model model.Model
	// Functions are what the entry's function tools may name, besides those that are built in.
	Functions []tool.Tool
}

// Agent serves one entry. It is safe for concurrent use.
type Agent struct {
	entry   schemas.Agent
	name    string // as its user knows it
	version string
	spec    schemas.Model // the entry's, resolved
	budget  schemas.AgentBudget
	backoff time.Duration // before the second try at a request
	rest    time.Duration // of a model that is down

	models        []*candidate // the entry's own, and then its fallbacks
	tools         *toolset.Set
	memory        memory.Store // or nil
	input, output guard.Rules
	form          *form // of the answer, or nil
	keys, secrets secret.Set
}

// New checks an entry, and reports all that it lacks, such as a key or a function. It starts nothing.
func New(entry schemas.Agent, config Config) (*Agent, error) {
	a := &Agent{
		entry: entry, name: strings.TrimSuffix(entry.ID, spec.ModelSuffix),
		budget: *cmp.Or(entry.Budget, &schemas.AgentBudget{}), backoff: 500 * time.Millisecond, rest: defaultRest,
	}
	a.budget.Steps = cmp.Or(a.budget.Steps, defaultSteps)
	var faults []error
	note := func(err error) { faults = append(faults, err) }
	note(a.openModels(config.Model))
	a.version = a.versionOfEntry()
	note(a.openTools(config.Functions))
	var err error
	if g := entry.Guardrails; g != nil {
		a.input, err = guard.New("input", g.Input)
		note(err)
		a.output, err = guard.New("output", g.Output)
		note(err)
	}
	if entry.OutputSchema != nil {
		a.form, err = newForm(entry.OutputSchema)
		note(err)
	}
	if entry.Memory != nil {
		a.memory, err = memory.Open(*entry.Memory, a.name)
		note(err)
	}
	if err := setting.Faults("agent "+a.name, faults...); err != nil {
		_ = a.Close() // nothing has started
		return nil, err
	}
	return a, nil
}

// versionOfEntry hashes the entry as it is written, and the models that it turns out to name. No secret of the
// environment goes into it.
func (a *Agent) versionOfEntry() string {
	entry := a.entry
	if entry.Model != nil {
		entry.Model = new(*entry.Model)
		entry.Model.Model = a.spec.Model
		entry.Model.Fallback = slices.Clone(entry.Model.Fallback)
		for i, m := range a.models[1:] {
			entry.Model.Fallback[i].Model = m.spec.Model
		}
	}
	return digest(entry)[:12]
}

func (a *Agent) openTools(functions []tool.Tool) (err error) {
	for _, t := range a.entry.Tools {
		if t.Type != "mcp" && slices.Contains(a.ownToolNames(), t.Name) {
			return fmt.Errorf("the tool name %s is one that a %s agent needs for itself: choose another", t.Name, a.entry.Type)
		}
	}
	for _, f := range functions {
		if _, err := schema.Compile(f.Parameters); err != nil {
			return fmt.Errorf("the parameters of function %s: %w", f.Name, err)
		}
	}
	a.tools, err = toolset.Open(a.entry.Tools, a.entry.Dir, functions)
	return err
}

func (a *Agent) ownToolNames() []string {
	switch a.entry.Type {
	case schemas.AgentSupervisor:
		return []string{delegateTool}
	case schemas.AgentPlanExecute:
		return []string{replanTool}
	}
	return []string{updateTool, readTool}
}

// Handle is a [stageworker.Handler]. It goes on from whatever earlier holders, attempts and turns of
// the call have saved.
func (a *Agent) Handle(ctx context.Context, call *stageworker.Call) (result stageworker.Result, err error) {
	ctx, span := a.agentSpan(ctx)
	defer func() { span.end(err) }()
	s := newSession(a, call)
	switch a.entry.Type {
	case schemas.AgentSupervisor:
		result, err = s.supervise(ctx)
	case schemas.AgentPlanExecute:
		result, err = s.planAndExecute(ctx)
	default:
		result, err = s.react(ctx)
	}
	if needs, suspended := errors.AsType[suspension](err); suspended {
		result, err = stageworker.Result{Needs: needs}, nil
	}
	if err != nil {
		s.fail(ctx, err)
	}
	result.Trace = &schemas.Trace{Version: a.version, Tools: s.used, Fallbacks: s.spares}
	return result, err
}

// Close ends the agent's MCP servers and its connection to Redis. Call it once no call is running.
func (a *Agent) Close() (err error) {
	if a.tools != nil {
		err = a.tools.Close()
	}
	if a.memory != nil {
		err = errors.Join(err, a.memory.Close())
	}
	return err
}

func digest(parts ...any) string {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(parts) // all are strings, or came from JSON
	return hex.EncodeToString(h.Sum(nil)[:16])
}
