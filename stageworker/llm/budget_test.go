package llm_test

import (
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

func TestABudgetStopsAnAgentAsAToolWhileItWorks(t *testing.T) {
	again := calls("ask", `{"input":"count"}`)
	for name, callee := range map[string]string{"one that loops": "clerk", "one that calls itself": "aide"} {
		t.Run(name, func(t *testing.T) {
			r := script(t, again, again, again, again, again, again) // the clerk has no such tool, and keeps trying
			run := r.serve(aide(`tools: [{ name: ask, type: agent, agent: `+callee+` }], budget: { cost: 5 }`)+refundFlow).run("aide", "go")
			r.wantError(run, schemas.KindBudget, "agent aide has cost 6")
			r.requests(3)
		})
	}
}
