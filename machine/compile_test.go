package machine_test

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// dump writes out all that a callee says, so that two can be compared.
func dump(b *strings.Builder, v reflect.Value, inStates bool) {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return
	}
	switch x := v.Interface().(type) {
	case *expr.Expr, *expr.Template:
		fmt.Fprintf(b, "%q", x)
		return
	case *expr.Tree:
		value, _ := x.Literal()
		fmt.Fprintf(b, "%s %v", codec.Pack(value), x.Reads().Fields)
		return
	case *compiled.State:
		if !inStates {
			b.WriteString(x.Name)
			return
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		dump(b, v.Elem(), false)
	case reflect.Struct:
		for field, value := range v.Fields() {
			derived := slices.Contains([]string{"FieldsByName", "StatesByName", "Shape", "Line", "Zone"}, field.Name)
			if field.IsExported() && !derived {
				fmt.Fprintf(b, "\n%s: ", field.Name)
				dump(b, value, field.Name == "States")
			}
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			dump(b, item, inStates)
		}
	case reflect.Func:
		fmt.Fprint(b, v.IsNil())
	case reflect.Interface:
		b.Write(codec.Pack(v.Interface()))
	default:
		fmt.Fprintf(b, "%v,", v)
	}
}

func compilesAlike(t *testing.T, set *machine.Set) {
	t.Helper()
	for i, src := range set.Sources {
		callee, err := machine.Compile(src)
		if err != nil {
			t.Fatalf("%v\n%s", err, src.Text)
		}
		var loaded, compiled strings.Builder
		dump(&loaded, reflect.ValueOf(set.Callees[i]), false)
		dump(&compiled, reflect.ValueOf(callee), false)
		if loaded.String() != compiled.String() {
			t.Errorf("%s was loaded as %s\n\nand compiled as %s", src.Name, &loaded, &compiled)
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func library(t *testing.T) *machine.Set { return sound(t, readFile(t, "testdata/library.yaml")) }

func TestMachine(t *testing.T) {
	set := library(t)
	equal(t, "callees", names(set.Callees), "loan courier cataloguer north labels labels.done labels.polish labels.polish.both")
	equal(t, "roots", names(set.Roots()), "loan")
	m := set.Callee("loan").Machine
	equal(t, "version", m.Version, "1.10")
	equal(t, "called", m.Callees(), []string{"audit", "cataloguer", "courier", "labels", "north", "recall", "solvent", "south"})
	equal(t, "policy", m.Policy, compiled.Policy{
		MaxExchangesPerStage: 30, MaxExchangesPerAgentPerStage: 15, CheckpointEvery: 1, BudgetCost: 0.5, Retention: 30 * 24 * time.Hour,
	})

	equal[any](t, "text", m.Field("shelf").Default, "0755")
	equal[any](t, "int", m.Field("card").Default, int64(9007199254740993))
	equal[any](t, "map", m.Field("rates").Default, map[string]any{"daily": 1.0, "since": "2030-01-02", "code": int64(10), "open": "no"})
	equal(t, "events", []bool{m.Field("returned").Event, m.Field("accepted").Event}, []bool{true, false})
	equal(t, "valid tags", m.Field("tags").Validate([]any{"a"}), nil)
	equal(t, "invalid tags", fmt.Sprint(m.Field("tags").Validate([]any{"a", nil})), "tags[1]: got null, want string")

	var kinds []compiled.Kind
	var counted []string
	for _, s := range m.States {
		kinds = append(kinds, s.Kind)
		if s.Counted {
			counted = append(counted, s.Name)
		}
	}
	equal(t, "kinds", kinds, []compiled.Kind{
		compiled.Requires, compiled.Parallel, compiled.Requires, compiled.Single, compiled.ForEach, compiled.Loop, compiled.Requires, compiled.Terminal, compiled.Terminal,
	})
	equal(t, "counted", counted, []string{"choose", "order", "lent"})

	survey, edges, order := m.State("survey"), m.State("choose").Transitions, m.State("order")
	equal(t, "any", survey.Join, compiled.Join{Need: 1})
	equal(t, "written zero", survey.Timeout, new(time.Duration))
	equal(t, "branch inputs", fmt.Sprint(survey.Calls[0].Input, "|", survey.Calls[1].Input), "{{ context.isbn }}|annex {{ context.isbn }}")
	equal(t, "order of edges", []int{edges[0].ID, edges[1].ID, edges[2].ID, order.OnError[0].ID}, []int{2, 1, 3, 2})
	equal(t, "after", edges[1].After, 36*time.Hour)
	equal(t, "function guard", edges[0].Guards[1], compiled.Guard{Function: "solvent"})
	equal(t, "choices", order.Calls[0].Choices, []string{"north", "south"})
	equal(t, "retry", order.Retry, &compiled.Retry{Attempts: 2, Backoff: 10 * time.Minute, MaxBackoff: 10 * time.Minute})
	equal(t, "concurrency", m.State("label").Concurrency, 16)
	depot, _ := m.State("track").Calls[0].With[0].Value.Literal()
	equal[any](t, "with", depot, "007")
}

func TestPresets(t *testing.T) {
	set := library(t)
	var stages []string
	m := set.Callee("labels").Machine
	s := m.Initial
	for ; s.Kind == compiled.Single; s = s.Transitions[0].To {
		stages = append(stages, fmt.Sprint(s.Stage, " ", s.Name, " ", s.Calls[0].Callee, " ", s.Calls[0].Name, " ", s.ErrorPrefix))
	}
	equal(t, "stages", stages, []string{
		"0 done labels.done done sequential agent labels: done: ",
		"1 north north north sequential agent labels: north: ",
		"2 north-2 north north sequential agent labels: north: ",
		"3 polish labels.polish polish sequential agent labels: polish: ",
	})
	equal(t, "end", []any{s.Kind, m.State("done-2") == s, m.Policy.MaxVisits}, []any{compiled.Terminal, true, 0})

	loop, both := set.Callee("labels.polish").Machine.Initial, set.Callee("labels.polish.both").Machine.Initial
	equal(t, "loop", []any{loop.Kind, loop.Max, loop.Until.String()}, []any{compiled.Loop, 3, "size(output) < 40"})
	equal(t, "parallel", []any{both.Kind, both.Join.Need, len(both.Calls)}, []any{compiled.Parallel, 2, 2})
	for _, preset := range []string{"sequential", "parallel", "loop, max_iterations: 1"} {
		empty := sound(t, "agents: [{ id: e, sub_agents: [], type: "+preset+" }]")
		equal(t, "empty "+preset, empty.Callee("e").Machine.Initial.Kind, compiled.Terminal)
		compilesAlike(t, empty)
	}

	single := (&machine.Callee{Name: "team.lead"}).Runs(false).Initial
	equal(t, "single", []any{single.Calls[0].Callee, single.Transitions[0].To.Kind}, []any{"team.lead", compiled.Terminal})
}

func TestServedAgents(t *testing.T) {
	set := library(t)
	equal(t, "entry's retry", set.Callee("cataloguer"), &machine.Callee{
		Name: "cataloguer", Retry: &compiled.Retry{Attempts: 3, Backoff: time.Second, MaxBackoff: 20 * time.Second}, Timeout: 2 * time.Minute,
	})
	equal(t, "order of properties", string(set.Agents[0].OutputSchema), `{"type":"object","properties":{"why":{"type":"string"},"isbn":{"type":"string"}}}`)
	dir, _ := filepath.Abs(".")
	equal(t, "nested command", set.Agents[2], schemas.Agent{ID: "labels.done", Type: "command", Command: []string{"secret-program", "0755", "~", "1.10"}, Dir: dir})
	for _, src := range set.Sources {
		if strings.Contains(strings.ToLower(src.Text), "secret") {
			t.Errorf("this would cross the mesh: %s", src.Text)
		}
	}
}

func TestRoots(t *testing.T) {
	caller := func(name, callee string) string {
		return "---\nagents: [{ id: " + name + ", type: sequential, sub_agents: [" + callee + "] }]\n"
	}
	const spare = "---\nagents: [{ id: spare, type: command, command: [cat] }]\n"
	equal(t, "recursion", names(sound(t, caller("a", "a, b")+caller("b", "")+spare).Roots()), "a")
	equal(t, "mutual recursion", names(sound(t, caller("a", "b")+caller("b", "a")+spare).Roots()), "a b")
}

func TestCompile(t *testing.T) {
	compilesAlike(t, library(t))
	for _, test := range []struct {
		language   int
		text, want string
	}{
		{schemas.Language + 1, `{"agents":[{"id":"a","type":"command"}]}`, "version 2"},
		{1, `{"agents":[{"id":"b","type":"command"}]}`, "that name and no other"},
		{1, `{"agents":[{"id":"a","type":"sequential","sub_agents":[{"id":"b","type":"command"}]}]}`, "that name and no other"},
		{1, `{"agents":[{"id":"a","type":"command","command":["cat"]}]}`, "without prompts, commands"},
		{1, `{"agents":[{"id":"a","type":"react","system_prompt":"x"}]}`, "without prompts, commands"},
		{1, `{"agents":[{"id":"a","type":"sequential","system_prompt":"x","sub_agents":[]}]}`, "without prompts, commands"},
		{1, `{"fsm":{"name":"a","initialState":"s","states":{"t":{"terminal":true}}}}`, `unknown state "s"`},
	} {
		if _, err := machine.Compile(schemas.Source{Name: "a", Language: test.language, Text: test.text}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.text, err, test.want)
		}
	}
}

// Each of these could be applied once, so a mesh may hold it.
func TestAStoredDefinitionIsSparedLaterErrors(t *testing.T) {
	const end = `"initialState":"z","states":{"z":{"terminal":true}}`
	for _, keys := range []string{
		end + `,"schedule":{"cron":"0 0 12 ? * 2"}`,
		end + `,"schedule":{"cron":"0 30 * * ? *"}`,
		end + `,"schedule":{"cron":"0 12 * * ? MON"}`,
		end + `,"schedule":{"cron":"@every 1500ms"}`,
		`"initialState":"z","context":{"f":{"type":"json","schema":{"additionalProperties":false}}},"states":{"z":{"terminal":true,"output":"{{ has(context.f.x) }}"}}`,
		`"initialState":"a","states":{"a":{"call":"p","input":"x","onError":[{"toState":"b"}]},"b":{"call":"q"}}`,
		`"initialState":"z","states":{"z":{"terminal":true,"onEnter":[{"emit":{"type":"token"}}]}}`,
		`"initialState":"z","states":{"z":{"terminal":true,"onEnter":[{"emit":{"type":"reset"}}]}}`,
		`"initialState":"z","states":{"z":{"terminal":true,"onEnter":[{"emit":{"type":"tool"}}]}}`,
	} {
		text := `{"fsm":{"name":"m",` + keys + `}}`
		if _, findings := parse(text); findings.Err() == nil {
			t.Errorf("check passes %s", text)
		}
		if _, err := machine.Compile(schemas.Source{Name: "m", Language: 1, Text: text}); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// Each of these does what its author means, so a finding about it can be no more than a warning.
func TestSoundMachinesThatLookDoubtfulLoad(t *testing.T) {
	const reviews = `b: { parallel: [{ call: q }, { call: r }], transitions: [{ toState: z }] }`
	for _, c := range []struct{ field, states, agent string }{
		{"", `a: { call: p, into: f, transitions: [{ toState: b }] }, ` + reviews, ""},
		{"", `a: { requires: [{ name: f, from: user }], transitions: [{ toState: b }] }, ` + reviews, ""},
		{"", `a: { call: p, input: x, transitions: [{ toState: z }, { toState: b, after: 1h }] }, b: { call: q, transitions: [{ toState: z }] }`, ""},
		{"", `a: { call: p, with: { copies: 3 }, transitions: [{ toState: z }] }`, ""},
		{`default: "Dear {{ data.name }}"`, `a: { transitions: [{ toState: z }] }`, ""},
		{`description: "A letter, with {{ data.name }} for the name"`, `a: { transitions: [{ toState: z }] }`, ""},
		{"", `a: { transitions: [{ toState: z }] }`, `description: "Fills in {{ data.name }}"`},
	} {
		text := "fsm: { name: m, initialState: a, context: { f: { type: string, " + c.field + " } }, states: { z: { terminal: true }, " + c.states + " } }\n" +
			"agents: [{ id: p, type: external, " + c.agent + " }]"
		if _, findings := parse(text); findings.Err() != nil || len(findings) == 0 {
			t.Errorf("want only warnings, got %v for %s", findings, text)
		}
	}
}
