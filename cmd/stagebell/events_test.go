package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

func TestTailShowsResetsAndToolsApartFromTheText(t *testing.T) {
	tokens := []schemas.Token{
		{Text: "50 "}, {Text: "euros"}, {Reset: new("")}, {Tool: "look", Phase: schemas.ToolBegan}, {Text: "12"}, {Reset: new("120")}, {Text: " euros"},
	}
	for json, want := range map[bool]string{
		false: `^.* token\n  │ 50 euros\n.* reset .*its text is withdrawn\n.* tool .*look began\n.* token\n  │ 12\n.* reset\n  │ 120 euros$`,
		true:  `"type":"reset".*"text":""}\n{"type":"tool".*\n.*\n{"type":"reset".*"text":"120"}\n`,
	} {
		var printed strings.Builder
		following := tail{app: &app{stdout: &printed, json: json}}
		for _, token := range tokens {
			if err := following.printToken(token); err != nil {
				t.Fatal(err)
			}
		}
		if !regexp.MustCompile(want).MatchString(printed.String()) {
			t.Errorf("tail prints\n%s", &printed)
		}
	}
}
