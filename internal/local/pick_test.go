package local_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/local"
	"github.com/stagebell/stagebell/machine"
)

func TestAnAnswerUnderAToolsNameSaysHowToApprove(t *testing.T) {
	set, findings := machine.Parse(machine.File{Name: "a.yaml", Data: []byte(`
agents:
  - { id: aide, type: react, model: { provider: openai }, tools: [{ name: get, type: function, function: web.fetch, needs_approval: true }] }`)})
	if set == nil {
		t.Fatal(findings)
	}
	if err := local.CheckAnswers(set, map[string]string{"get": "approve"}); !strings.Contains(fmt.Sprint(err), "a field of its own") {
		t.Errorf("got %v", err)
	}
}
