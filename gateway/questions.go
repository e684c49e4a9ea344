package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/schemas"
)

// approval is the form for one use of a tool.
type approval struct {
	Agent, Tool, Label string
	Arguments, Reason  string // as they were asked for, or typed
	verdict            string
}

// Rows lets all the arguments be seen at once.
func (a *approval) Rows() int { return strings.Count(a.Arguments, "\n") + 1 }

// questionForm is for what a suspended call asks. Each has its own, since they come and go within a visit.
func questionForm(run *schemas.Run, w schemas.Waiting) *answerForm {
	f := newAnswerForm(run, w.Visit, w.Field)
	f.Since = w.Since
	if w.Type == schemas.TypeApproval {
		f.Approval = &approval{Agent: w.Agent, Tool: w.Tool, Label: w.Label, Arguments: shown.Arguments(w.Arguments)}
	} else {
		f.Inputs = []input{newInput(schemas.Field{Name: w.Field, Type: w.Type, Values: w.Values, Description: w.Label}, true)}
	}
	return f
}

// fill takes what was typed, which stays in the form if it is refused.
func (a *approval) fill(r *http.Request, typed map[string]string) {
	a.verdict, a.Arguments, a.Reason = r.FormValue("verdict"), typed["arguments"], strings.TrimSpace(typed["reason"])
}

// answer leaves it to the mesh to say whether the arguments have been edited.
func (a *approval) answer() (string, error) {
	answer := map[string]any{"verdict": a.verdict, "reason": a.Reason}
	if a.verdict == fieldtype.Approve {
		var arguments json.RawMessage
		if err := json.Unmarshal([]byte(a.Arguments), &arguments); err != nil {
			return "", &schemas.APIError{Code: schemas.CodeInvalid, Message: fmt.Sprintf("the arguments are not JSON: %v", err)}
		}
		answer["arguments"] = arguments
	}
	return schemas.JSON(answer), nil
}
