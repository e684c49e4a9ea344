package llm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const delegateTool = "delegate"

// supervise converses until the model answers, or has only sub-agents to wait for. To the model a
// delegation is a tool call; its result comes with the machine's next call.
func (s *session) supervise(ctx context.Context) (stageworker.Result, error) {
	s.goal = goal{form: s.form, instructions: s.form.request(), tools: []ownTool{s.delegateTool()}}
	if err := s.openStep(ctx, ""); err != nil {
		return stageworker.Result{}, err
	}
	if err := s.takeResults(); err != nil {
		return stageworker.Result{}, err
	}
	a, err := s.converse(ctx)
	if err != nil {
		return stageworker.Result{}, err
	}
	if a != nil {
		return s.finish(ctx, a, map[string]any{"tasks": []any{}})
	}
	tasks, err := s.handOut()
	if err != nil {
		return stageworker.Result{}, err
	}
	return s.pass(map[string]any{"tasks": tasks}, map[string]any{spec.FieldFailure: nil})
}

// shortName is what the model calls a sub-agent: a nested entry's own id, unless that is another's name.
func (a *Agent) shortName(sub schemas.SubAgent) string {
	short := strings.TrimPrefix(sub.Name, a.name+".")
	if slices.ContainsFunc(a.entry.SubAgents, func(other schemas.SubAgent) bool { return other.Name == short }) {
		return sub.Name
	}
	return short
}

func (s *session) delegateTool() ownTool {
	description := "Hand a task to another agent, and get its answer. Tasks in one reply may run at the same time. The agents are:"
	var names []string
	for _, sub := range s.entry.SubAgents {
		if name := s.shortName(sub); !slices.Contains(names, name) {
			names = append(names, name)
			description += strings.TrimSuffix("\n- "+name+": "+sub.Description, ": ")
		}
	}
	return newOwnTool(delegateTool, description, map[string]any{
		"agent": map[string]any{"type": "string", "enum": names},
		"task":  map[string]any{"type": "string", "description": "The agent's whole input. It sees nothing else of this conversation."},
	}, func(arguments map[string]any) (*transcript.Outcome, error) {
		_, err := s.task(arguments)
		return nil, err
	})
}

func (s *session) task(arguments map[string]any) (string, error) {
	return s.output.Filter("a task for "+codec.Text(arguments["agent"]), codec.Text(arguments["task"]))
}

// handOut picks the open calls that go out next. The items of a fan-out have threads of their own,
// so a sub-agent that has memory goes alone.
func (s *session) handOut() (tasks []any, err error) {
	var handed []int
	for i, call := range s.t.Open() {
		if s.t.Outcome(i) != nil {
			continue
		}
		_, arguments, _ := s.box.Find(call) // settle has left only valid ones open
		sub := s.entry.SubAgents[slices.IndexFunc(s.entry.SubAgents, func(sub schemas.SubAgent) bool { return s.shortName(sub) == arguments["agent"] })]
		if sub.Remembers && handed != nil {
			continue
		}
		task, err := s.task(arguments)
		if err != nil {
			return nil, err
		}
		handed, tasks = append(handed, i), append(tasks, map[string]any{"agent": sub.Name, "task": task})
		if sub.Remembers {
			break
		}
	}
	s.t.Add(transcript.Event{Handed: &transcript.Handover{By: s.call.Key, Calls: handed}})
	return tasks, nil
}

// takeResults gives the calls that the last step handed out their outcomes.
func (s *session) takeResults() error {
	handed := s.t.Handed
	if handed == nil || handed.By == s.call.Key {
		return nil
	}
	results, err := s.results(len(handed.Calls))
	if err != nil {
		return fmt.Errorf("reading the sub-agents' results: %w", err)
	}
	calls := s.t.Open()
	for i, outcome := range results {
		outcome.Index, outcome.Call = handed.Calls[i], &calls[handed.Calls[i]]
		if s.t.Replied != 0 {
			outcome.MS = new(time.Since(s.t.Replied.Std()).Milliseconds())
		}
		s.t.Add(transcript.Event{Outcome: outcome})
	}
	return nil
}

func (s *session) results(count int) ([]*transcript.Outcome, error) {
	if failure, err := s.call.Field(spec.FieldFailure); !errors.Is(err, stageworker.ErrAbsent) {
		return []*transcript.Outcome{s.outcome("", errors.New(codec.Text(failure)))}, err
	}
	if count == 1 {
		output, err := s.call.Load(refs.Content(s.call.Scope.Output)) // a machine's result may be a blob
		return []*transcript.Outcome{s.outcome(codec.Text(output), nil)}, err
	}
	data, err := s.call.Load(s.call.Scope.Data)
	settled, _ := data.([]any)
	if err == nil && len(settled) != count {
		err = fmt.Errorf("there are %d for %d tasks", len(settled), count)
	}
	outcomes := make([]*transcript.Outcome, len(settled))
	for i, item := range settled {
		result, _ := item.(map[string]any)
		var failure error
		if e, failed := result["error"].(map[string]any); failed {
			failure = fmt.Errorf("%v: %v", e["kind"], e["message"])
		}
		outcomes[i] = s.outcome(codec.Text(result["output"]), failure)
	}
	return outcomes, err
}
