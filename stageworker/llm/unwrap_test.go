package llm

import (
	"encoding/json"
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
