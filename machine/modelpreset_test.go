package machine_test

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/machine"
)

func TestModelPresetsAreStoredWithoutWhatTheirWorkersNeed(t *testing.T) {
	set, findings := machine.Parse(machine.File{Name: "f.yaml", Data: []byte(`
x-keys: &keys
  description: SECRET
  model: { provider: openai, model: SECRET, base_url: "http://SECRET", api_key_env: SECRET }
  system_prompt: SECRET
  tools: [{ name: t, type: command, command: [SECRET] }]
  guardrails: { output: [{ deny: SECRET }] }
  memory: { type: redis, url: "redis://SECRET" }
  output_schema: { type: object, properties: { total: { description: SECRET }, "n": {} } }
  budget: { tokens: 900, steps: 4 }
agents:
  - { id: boss, type: supervisor, <<: *keys, sub_agents: [done, done, { id: decide, type: plan-execute, <<: *keys }] }
`)})
	if len(findings) > 0 {
		t.Fatal(findings)
	}
	for _, source := range set.Sources {
		callee, err := machine.Compile(source)
		if err != nil || strings.Contains(source.Text, "SECRET") {
			t.Fatalf("%s: %v", source.Text, err)
		}
		if m, own := callee.Machine, set.Callee(source.Name).Machine; own != nil &&
			(len(m.States) != len(own.States) || m.Policy.BudgetTokens != 900 || m.Field("total") == nil) {
			t.Errorf("%s compiles to another machine than its entry", source.Text)
		}
	}
	if roots := set.Roots(); len(roots) != 1 || len(set.Agents) != 2 || set.Agents[0].ID != "boss._model" || !set.Agents[0].SubAgents[2].Remembers {
		t.Errorf("the roots are %v, and workers serve %+v", roots, set.Agents)
	}
}

func TestModelPresetsAreChecked(t *testing.T) {
	const model = "model: { provider: openai, model: m }, "
	for keys, want := range map[string]string{
		"type: plan-execute":                                                                    "a plan-execute agent needs a model",
		model + "type: supervisor":                                                              "a supervisor needs sub_agents",
		model + "type: plan-execute, budget: { cost: 1 }":                                       "has no price",
		model + "type: plan-execute, output_schema: { type: array }":                            "is an object",
		model + "type: plan-execute, output_schema: { properties: { _plan: {} } }":              "own fields",
		model + "type: supervisor, sub_agents: ['a\"b']":                                        "use only letters",
		model + "type: supervisor, sub_agents: [{ id: _model, type: command, command: [cat] }]": "choose another id",
	} {
		_, findings := machine.Parse(machine.File{Name: "f.yaml", Data: []byte("agents: [{ id: a, " + keys + " }]")})
		if err := findings.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", keys, want, err)
		}
	}
}
