package schemas_test

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

func TestCheckName(t *testing.T) {
	longest := strings.Repeat("a", schemas.MaxNameLength)
	for name, want := range map[string]any{
		"a-Z_09": nil, longest: nil, longest + "a": refusal("longer than 128"), "": refusal("the state is empty"),
		"a.b": refusal("'.'"), "*": refusal("'*'"), ">": refusal("'>'"), "a b": refusal("' '"), "a=b": refusal("'='"),
		"a\r\n": refusal(`'\r'`), "é": refusal("'é'"), "\xff": refusal("use only"),
	} {
		expectValue(t, name, nil, schemas.CheckName("state", name), want)
	}
}

func TestCheckCallee(t *testing.T) {
	for name, want := range map[string]any{
		"a": nil, "a.b.c": nil, "": refusal("the agent is empty"), "a.*": refusal("'*'"),
		"a..b": refusal(`"a..b"`), ".a": refusal("each side"), "a.": refusal("each side"),
		strings.Repeat("a.", 125) + "a": refusal("longer than 250"),
	} {
		expectValue(t, name, nil, schemas.CheckCallee("agent", name), want)
	}
}

func TestCutKeepsCharactersWhole(t *testing.T) {
	for n, want := range []string{"…", "a…", "a…", "a…", "a…", "a😀…", "a😀b", "a😀b"} {
		if got := schemas.Cut("a😀b", n); got != want {
			t.Errorf("Cut(%d) = %q, want %q", n, got, want)
		}
	}
}
