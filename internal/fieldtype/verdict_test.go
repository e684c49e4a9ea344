package fieldtype

import (
	"fmt"
	"strings"
	"testing"
)

func TestAVerdictIsReadAsPeopleTypeItOrRefused(t *testing.T) {
	for given, want := range map[string]string{
		"approve":              "{true map[] }",
		"\ufeff Approve\r\n":   "{true map[] }",
		`"REJECT"`:             "{false map[] }",
		`{"verdict":"reject"}`: "{false map[] }",
		"\ufeff" + `{"verdict": "approve", "arguments": {"n": 9007199254740993}, "reason": "ok"}` + "\r\n": "{true map[n:9007199254740993] ok}",

		"":                                   "takes approve",
		"approved":                           "takes approve",
		"approve, but only 5":                "takes approve",
		`{"arguments": {}}`:                  "takes approve",
		`{"verdict": true}`:                  "takes approve",
		`{verdict: "approve"}`:               "not JSON",
		`{"verdict": "approve", "args": {}}`: `no key "args"`,
		`{"verdict": "approve", "arguments": null}`:   "arguments is null",
		`{"verdict": "approve", "arguments": "{}"}`:   "are an object",
		`{"verdict": "reject", "arguments": {"n":1}}`: "runs with no arguments",
	} {
		v, err := ReadVerdict(given)
		got := fmt.Sprint(v)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", given, got, want)
		}
	}
}
