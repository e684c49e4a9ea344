package workflow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/workflow"
)

func TestAStepOfATestsOwnServesEveryKindOfFunction(t *testing.T) {
	w, child := workflow.New("outer"), workflow.New("inner")
	scan, notes, absent := workflow.NewVar[[]byte](w, "scan"), workflow.NewVar[[]string](w, "notes"), workflow.NewVar[int](w, "absent")
	s := w.NewStep(workflow.Given{
		RunInput: "first", Output: "last", Data: []workflow.Branch{{Output: "one"}}, Err: &schemas.Error{Message: "late"}, Index: 2,
		Values: []workflow.Value{scan.Of([]byte{0xff}), notes.Of([]string{"a"})},
	})
	notes.Add(s, []string{"b"})
	s.SetMeta("by", "me")
	want(t, "what it shows",
		[]any{s.RunInput(), s.Output(), workflow.Data[[]workflow.Branch](s)[0].Output, s.Err().Message, s.Index(), s.Visits(), scan.Get(s), notes.Get(s), s.Meta("by")},
		[]any{"first", "last", "one", "late", 2, 1, []byte{0xff}, []string{"a", "b"}, "me"})
	s.SetData("receipt")
	want(t, "the data", s.Result().Data, "receipt")
	workflow.NewVar[int](child, "n").Pass(s, 3)
	want(t, "what is passed", s.Result().Data, map[string]any{"n": int64(3)})

	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, "absent has no value") {
			t.Errorf("got %s", cause)
		}
	}()
	absent.Get(s)
}
