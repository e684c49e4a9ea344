package scenario

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

// What the command prints for each kind of failure and mistake is in cmd/stagebell/testdata/test.txtar.

func runFiles(t *testing.T, files map[string]string) (results []Result, missed []Edge) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	suites, findings := Load(dir)
	if len(findings) > 0 {
		t.Fatal(findings[0])
	}
	var coverage Coverage
	for _, s := range suites {
		results = slices.AppendSeq(results, s.Run(regexp.MustCompile(""), &coverage))
	}
	missed, _ = coverage.Missed()
	return results, missed
}

func TestTheManualsExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/testing.md")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```yaml\r?\n(# (\\S+).*?)```").FindAllStringSubmatch(string(page), -1) {
		files[block[2]] = block[1]
	}
	results, missed := runFiles(t, files)
	if len(results) != 2 || len(results[0].Problems)+len(results[1].Problems) > 0 || len(missed) != 1 || missed[0].To != "lapsed" {
		t.Errorf("got %+v, and the missed edges %+v", results, missed)
	}
}

func TestARunThatNeverRestsIsEnded(t *testing.T) {
	results, _ := runFiles(t, map[string]string{
		"spin.yaml":      "fsm: {name: spin, initialState: a, policy: {maxVisits: 0}, states: {a: {call: top, transitions: [{toState: a}, {toState: z, after: 1h}]}, z: {terminal: true}}}",
		"spin.test.yaml": "tests: [{name: spin, agents: {top: [{repeat: true}]}, expect: {}}]",
	})
	if problems := results[0].Problems; len(problems) != 1 || problems[0].Message != errEndless.Error() {
		t.Errorf("got %+v", problems)
	}
}

func TestAScriptedErrorHasACodeAndMayBeUnknown(t *testing.T) {
	results, _ := runFiles(t, map[string]string{
		"pay.yaml": `fsm: {name: pay, initialState: a, states: {z: {terminal: true}, a: {call: bank, input: {sum: "{{ json(input) }}"}, compensate: refund,
  transitions: [{toState: z}], onError: [{toState: z, guards: ["error.code == '402'"]}]}}}`,
		"pay.test.yaml": `tests:
  - {name: declined, input: 5, agents: {bank: [{sent: '{"sum":5}', error: {code: 402}}]}, expect: {path: [a, z]}}
  - {name: unsure, input: 5, agents: {bank: [{error: {code: 503, unknown: true}}], refund: [ok]}, expect: {error: {code: 503}, compensated: [a]}}
  - {name: wrong, input: 5, agents: {bank: [{error: {code: closed}}]}, expect: {error: {code: 503}, compensated: []}}`,
	})
	if len(results[0].Problems)+len(results[1].Problems) > 0 || len(results[2].Problems) != 1 || !strings.Contains(results[2].Problems[0].Message, "code") {
		t.Errorf("got %+v", results)
	}
}

func TestALongLineIsShownWhereItDiffers(t *testing.T) {
	same := strings.Repeat("é", 5000)
	lines := (&Difference{same + "one", same + "two"}).Lines()
	if len(lines) != 2 || !strings.HasSuffix(lines[0], `éone"`) || !strings.HasSuffix(lines[1], `étwo"`) || len(lines[0]) > lineBytes {
		t.Errorf("got %q", lines)
	}
}

func TestTheSchemaAgreesWithTheFormat(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("../../schemas/test.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text []byte) error {
		var document any
		if err := yaml.Unmarshal(text, &document); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(document)
	}
	names, err := find("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range append(names, "../../cmd/stagebell/internal/starter/project/shopping.test.yaml") {
		text, err := os.ReadFile(name)
		if err == nil {
			err = validate(text)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, test := range []string{
		"{name: x}", "{name: x, expect: {status: done}}", "{name: x, expect: {}, agents: {a: [{outpt: x}]}}", "{name: x, expect: {}, steps: [{wait: soon}]}",
	} {
		if validate([]byte("tests: ["+test+"]")) == nil {
			t.Errorf("the schema accepts %s", test)
		}
	}
}
