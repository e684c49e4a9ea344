package workflow

import (
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

func TestOnlyAQuestionCanBeForTheSubmitter(t *testing.T) {
	w := New("claim")
	reason, verdict, paid := NewVar[string](w, "reason"), NewVar[string](w, "verdict"), NewVar[string](w, "paid")
	requires := w.State("ask").Ask(reason, "Why?", Submitter).Ask(verdict, "Well?").Await(paid, Submitter).spec.Requires
	for i, want := range []schemas.From{schemas.FromSubmitter, schemas.FromUser, schemas.FromEvent} {
		if got := requires[i].From.Kind; got != want {
			t.Errorf("%s is from %s, want %s", requires[i].Name, got, want)
		}
	}
}
