package llm

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/schema"
)

// allow reports whether a job may run, and gives it the arguments that were approved. If it may not, it has either
// got its outcome, or added to the needs. A verdict holds even if the gate has gone since it was asked for.
func (s *session) allow(j *job, needs *suspension) (bool, error) {
	if saved, approved := s.t.Approved(j.index); approved {
		return true, j.take(saved)
	}
	verdict, answered := s.call.Outcomes[j.question()]
	switch {
	case !answered && !j.tool.NeedsApproval(j.arguments):
		return true, nil
	case !answered:
		*needs = append(*needs, j.approval(j.arguments, ""))
	case verdict.Error != nil:
		s.refuse(j, "This call did not run, since it could not be put to a person for approval: "+verdict.Error.Message)
	case !verdict.Approved:
		s.refuse(j, s.quoting("A person rejected this call, so it did not run.", "The reason", verdict.Reason))
	default:
		return s.heed(j, verdict, needs)
	}
	return false, nil
}

// heed takes an approval. What runs is exactly what a person has seen, so an edit that the guardrails change is put
// to them again.
func (s *session) heed(j *job, verdict schemas.Outcome, needs *suspension) (bool, error) {
	value, err := s.call.Load(verdict.Value)
	if err != nil {
		return false, fmt.Errorf("reading the approved arguments of tool %s: %w", j.tool.Name, err)
	}
	arguments, isObject := value.(map[string]any)
	if !isObject {
		return false, fmt.Errorf("the approval of tool %s has come without its arguments", j.tool.Name)
	}
	written := schemas.JSON(arguments)
	if written != schemas.JSON(j.arguments) {
		arguments, err = s.admit(j.tool, arguments, "an edited call of the tool ")
	}
	switch {
	case err != nil:
		s.refuse(j, "A person changed the arguments of this call, and it did not run: "+s.outcome("", err).Text)
		if isGuardrail(err) {
			return false, err
		}
	case schemas.JSON(arguments) != written:
		*needs = append(*needs, j.approval(arguments, "The edit held what this tool may not be given. This is what is left of it."))
	default:
		s.t.Add(transcript.Event{Approval: &transcript.Approval{Index: j.index, Arguments: written}})
		return true, j.take(written)
	}
	return false, nil
}

// question is the id of the job's approval, among the needs.
func (j *job) question() string { return j.key + "-approval" }

func (j *job) approval(arguments map[string]any, ask string) schemas.Need {
	need := schemas.Need{ID: j.question(), Ask: ask, Tool: j.tool.Name, Arguments: schemas.Value{Inline: arguments}}
	if _, err := schema.Compile(j.tool.Parameters); err == nil { // otherwise its server is the judge
		need.Schema = string(j.tool.Parameters)
	}
	return need
}

// take puts approved arguments in the place of the model's.
func (j *job) take(approved string) error {
	value, err := codec.ParseJSON([]byte(approved))
	j.edited = approved != schemas.JSON(j.arguments)
	j.arguments, _ = value.(map[string]any)
	j.written = approved
	return err
}

// refuse ends a job that has not run. It counts as a use all the same, or the keys of those after it would shift.
func (s *session) refuse(j *job, text string) {
	s.t.Add(transcript.Event{Outcome: &transcript.Outcome{Index: j.index, Use: j.use, Text: text, Failed: true}})
}

// quoting tells the model what a person has done, and adds that person's words as far as the guardrails let them pass.
func (s *session) quoting(deed, lead, words string) string {
	quoted := s.outcome(words, nil)
	if quoted.Failed || codec.Blank(words) {
		return deed
	}
	return deed + " " + lead + ": " + quoted.Text
}
