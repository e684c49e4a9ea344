package machine_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

func readFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func names(callees []*machine.Callee) string {
	var names []string
	for _, c := range callees {
		names = append(names, c.Name)
	}
	return strings.Join(names, " ")
}

func TestLoad(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	agent := func(id string) string { return "agents: [{ id: " + id + ", type: command, command: [cat] }]" }
	first := write("a.yaml", agent("a"))
	write("b.YML", agent("b"))
	for _, skipped := range []string{"a.test.yaml", "._a.yaml", "notes.txt", "bare/notes.txt"} {
		write(skipped, "not: [yaml")
	}
	twin := write("below/a.yaml", agent("a"))

	t.Chdir(dir)
	set, findings := machine.Load(".", first, "./a.yaml")
	if len(findings) > 0 || names(set.Callees) != "a b" || names(set.Roots()) != "a b" {
		t.Fatalf("got %q with findings:\n%s", names(set.Callees), lines(findings))
	}
	if got := set.Agents[0].Dir; got != dir {
		t.Errorf("the agent runs in %s, want %s", got, dir)
	}
	for path, want := range map[string]string{twin: "defined twice, first at a.yaml:1", "bare": "has no definitions", "absent.yaml": "cannot read it"} {
		set, findings := machine.Load("a.yaml", path)
		if len(set.Callees) > 0 || len(findings) != 1 || findings[0].File != path || !strings.Contains(findings[0].Message, want) {
			t.Errorf("%s: want %q, got:\n%s", path, want, lines(findings))
		}
	}
}

func TestEqualDefinitionsAreStoredAlike(t *testing.T) {
	const plain = `fsm:
  name: on
  initialState: no
  states:
    no:
      description: "Größe 😀 a/b"
      call: x
      retry: { attempts: 2, backoff: 24h }
      transitions: [{ toState: yes, guards: ["input != ''"] }]
    yes: { terminal: true }
`
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune("# note\n%YAML 1.2\n---\n" + plain)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	want := sound(t, plain).Sources
	for name, text := range map[string]string{
		"Windows":   "\ufeff# note\r\n" + strings.ReplaceAll(plain, "\n", " # note\r\n"),
		"UTF-16":    string(wide),
		"directive": "%YAML 1.2\n---\n" + plain + "...\n",
		"documents": "---\n---\n" + plain + "---\n# the end\n",
		"merge":     "x-r: &r { backoff: 1d, attempts: 9 }\n" + strings.Replace(plain, "backoff: 24h", "<<: [*r]", 1),
		"long form": strings.Replace(plain, `"input != ''"`, `{ backend: cel, expression: input != '' }`, 1),
		"JSON": `{"fsm": {"states": {
	"no": {"transitions": [{"guards": ["input != ''"], "toState": "yes"}], "retry": {"attempts": 2, "backoff": "24h"},
		"call": "x", "description": "Gr\u00f6\u00dfe \ud83d\ude00 a\/b"},
	"yes": {"terminal": true}}, "name": "on", "initialState": "no"}}`,
	} {
		if set, findings := parse(text); !slices.Equal(set.Sources, want) {
			t.Errorf("%s: got %v, want %v\n%s", name, set.Sources, want, lines(findings))
		}
	}
}

// Package workflow fills the definition types and hands their text to Parse.
func TestDefinitionBuiltInGo(t *testing.T) {
	const awkward = "\x00\x7f\u0085\u2028\ufeff\uffff <&> \\u0041 \t\r\n"
	text, err := spec.Definition{FSM: &spec.FSM{
		Name: "m", InitialState: "z",
		Context: spec.Ordered[spec.FieldSpec]{{Name: "f", Value: spec.FieldSpec{Type: schemas.TypeString, Default: awkward}}},
		States: spec.Ordered[spec.StateSpec]{
			{Name: "z", Value: spec.StateSpec{Transitions: []spec.EdgeSpec{{ToState: "a"}}}},
			{Name: "a", Value: spec.StateSpec{Terminal: true}},
		},
	}}.Canonical()
	if err != nil {
		t.Fatal(err)
	}
	set := sound(t, string(text))
	if m := set.Callee("m").Machine; m.Field("f").Default != awkward || m.States[0].Name != "z" || set.Sources[0].Text != string(text) {
		t.Errorf("default %q, first state %s, stored as %s", m.Field("f").Default, m.States[0].Name, set.Sources[0].Text)
	}
}

// manual returns the YAML examples of the language's page.
func manual(t *testing.T) (examples []string) {
	for _, match := range regexp.MustCompile("(?s)```yaml\n((?:fsm|agents):.*?)```").FindAllStringSubmatch(readFile(t, "../docs/language.md"), -1) {
		examples = append(examples, match[1])
	}
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	return examples
}

func TestManualExamplesAreSound(t *testing.T) {
	for _, example := range manual(t) {
		sound(t, example)
	}
}

func TestDefinitionsMeetTheJSONSchema(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schemas.DefinitionSchema))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("definition.json", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("definition.json")
	validate := func(text string) error {
		var v any
		if err := yaml.Unmarshal([]byte(text), &v); err != nil {
			t.Fatal(err)
		}
		if v, err = codec.Plain(v); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(v)
	}
	for _, file := range append(manual(t), readFile(t, "testdata/library.yaml")) {
		for text := range strings.SplitSeq(file, "\n---\n") {
			if err := validate(text); err != nil {
				t.Error(err)
			}
		}
	}
	for _, wrong := range []string{
		"agents: [{ id: a, type: shell }]",
		"agents: [{ id: a, type: sequential, sub_agents: [{ id: b }] }]",
		"agents: [{ id: a, type: command, timeout: soon }]",
		"fsm: { name: m, initialState: a, states: { a: { transitions: [{ to: a }] } } }",
	} {
		if validate(wrong) == nil {
			t.Errorf("the schema accepts %s", wrong)
		}
	}
}

// The designs that Stagebell implements come with YAML, which loads as it is.
func TestPublishedDefinitions(t *testing.T) {
	for _, source := range []struct{ file, from, to, want string }{
		{"reactive-reducer.txt", "\nfsm:\n", "\nSequential Pipeline work flow:", "doc-pipeline"},
		{"sequential-agent.txt", "\nagents:\n  - id: doc-pipeline", "\nInvoke with", "doc-pipeline doc-pipeline.extractor doc-pipeline.enricher doc-pipeline.writer"},
	} {
		path := filepath.Join("../../shared/sources", source.file)
		if _, err := os.Stat(path); err != nil {
			t.Skipf("%s is not there", path)
		}
		text := readFile(t, path)
		if got := names(sound(t, text[strings.Index(text, source.from):strings.Index(text, source.to)]).Callees); got != source.want {
			t.Errorf("%s defines %q, want %q", source.file, got, source.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(readFile(f, "testdata/library.yaml"))
	files, _ := filepath.Glob("testdata/findings/*")
	for _, file := range files {
		for _, match := range regexp.MustCompile(`(?ms)^check\n(.*?)^----$`).FindAllStringSubmatch(readFile(f, file), -1) {
			f.Add(match[1])
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, findings := parse(text)
		for _, finding := range findings {
			if finding.Line < 1 || finding.Column < 1 {
				t.Errorf("a finding has no position: %v", finding)
			}
		}
		if (findings.Err() == nil) == (len(set.Callees) == 0) {
			t.Errorf("%d definitions, with findings:\n%s", len(set.Callees), lines(findings))
		}
		compilesAlike(t, set)
	})
}
