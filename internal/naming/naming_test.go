package naming_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/testkit/expect"
	"github.com/stagebell/stagebell/schemas"
)

func TestCheckName(t *testing.T) {
	longest := strings.Repeat("a", schemas.MaxNameLength)
	for name, want := range map[string]any{
		"a-Z_09": nil, longest: nil, longest + "a": expect.Refusal("longer than 128"), "": expect.Refusal("the state is empty"),
		"a.b": expect.Refusal("'.'"), "*": expect.Refusal("'*'"), ">": expect.Refusal("'>'"), "a b": expect.Refusal("' '"), "a=b": expect.Refusal("'='"),
		"a\r\n": expect.Refusal(`'\r'`), "é": expect.Refusal("'é'"), "\xff": expect.Refusal("use only"),
	} {
		expect.Value(t, name, nil, naming.Check("state", name), want)
	}
}

func TestCheckCallee(t *testing.T) {
	for name, want := range map[string]any{
		"a": nil, "a.b.c": nil, "": expect.Refusal("the agent is empty"), "a.*": expect.Refusal("'*'"),
		"a..b": expect.Refusal(`"a..b"`), ".a": expect.Refusal("each side"), "a.": expect.Refusal("each side"),
		strings.Repeat("a.", 125) + "a": expect.Refusal("longer than 250"),
	} {
		expect.Value(t, name, nil, naming.CheckCallee("agent", name), want)
	}
}

// What a sender calls a file becomes one short name on one line, which stays as it is from then on.
func FuzzFile(f *testing.F) {
	for _, name := range []string{`C:\scans\a.pdf`, "../..", " .\u202e. ", "a\r\nb\xff", strings.Repeat("é ", 100)} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, given string) {
		name := naming.File(given)
		if len(name) > 255 || !utf8.ValidString(name) || strings.ContainsAny(name, "/\\\r\n\x00\x1b") || name == ".." || naming.File(name) != name {
			t.Fatalf("%q becomes %q, and then %q", given, name, naming.File(name))
		}
	})
}
