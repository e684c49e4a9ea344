package llm

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestJSONIsTakenFromAnAnswerOnlyWhereThereIsNoDoubt(t *testing.T) {
	const three, draft, fence = `{"n": 3}`, `{"n": 2}`, "```"
	for answer, want := range map[string]string{
		" " + three + "\n":                      three,
		fence + "json\n" + three + "\n" + fence: three,
		fence + three + fence:                   three,
		fence + "\n42\n" + fence:                "42",
		"Here it is, as in [1]: " + three:       three,
		"Sure.\n" + fence + "json\n" + three + "\n" + fence + "\nIs that all?": three,
		"<thinking>" + draft + "? No.</thinking>\n" + three:                    three,
		"Is it " + draft + "?</think>Here: " + three:                           three,
		"[THINK]" + draft + "[/THINK]" + fence + "json\n" + three + fence:      three,
		"The list:\n[" + three + "]":                                           "[" + three + "]",
		`{"a": "</think>{}"}`:                                                  `{"a": "</think>{}"}`,
		fence + "json\n" + `{"a": "` + fence + `sh"}` + "\n" + fence:           `{"a": "` + fence + `sh"}`,

		"<thinking>It may be " + draft:                                   "",
		"<thinking>" + draft + "</thinking>":                             "",
		"Try\n" + fence + "json\n" + draft + fence + "</think>I cannot.": "",
		"Either " + draft + " or " + three:                               "",
		draft + " is wrong, I am afraid.":                                "",
		`{"outer": ` + three:                                             "",
		"Both [" + draft + ", " + three + "]":                            "",
		"It is not in [1]":                                               "",
		fence + draft + fence + " or " + fence + three + fence:           "",
	} {
		got := unwrap(answer)
		if want == "" && json.Valid([]byte(got)) || want != "" && got != want {
			t.Errorf("%q gives %q, want %q", answer, got, want)
		}
	}
}

// Nothing is made up, and an answer that is JSON already stays whole.
func FuzzUnwrap(f *testing.F) {
	for _, answer := range []string{"<think>{}</think> Here: ```json\n[1]\n```", `{"a":"</think>{}"}`, "``````"} {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		if got := unwrap(answer); !strings.Contains(answer, got) || json.Valid([]byte(answer)) && got != strings.TrimSpace(answer) {
			t.Fatalf("%q gives %q", answer, got)
		}
	})
}
