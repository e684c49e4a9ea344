package llm

import (
	"encoding/json"
	"regexp"
	"strings"
)

var (
	// Models that are prompted to reason do it in a tag of their own choice, or in one that their template has opened.
	endOfThought = regexp.MustCompile(`(?i)</(think|thinking|thought|reasoning)>|\[/THINK\]`)
	openThought  = regexp.MustCompile(`(?i)^(<(think|thinking|thought|reasoning)>|\[THINK\])`)
	fenced       = regexp.MustCompile("(?s)^[^{]*?```(?:[a-zA-Z]\\w*\\s)?(.*)```[^{]*$")
	// A bracket in the middle of a sentence is more likely prose than a list.
	startOfJSON = regexp.MustCompile(`(?m)\{|(?:^|:)[ \t]*\[`)
)

// unwrap finds the JSON in an answer that has reasoning, a sentence or a code fence around it. Where more than one
// reading is possible it returns text that is not JSON, so that the model is asked and nothing is guessed.
func unwrap(answer string) string {
	answer = strings.TrimSpace(answer)
	if found, ok := onlyJSON(answer); ok && !openThought.MatchString(answer) {
		return found
	}
	if end := endOfThought.FindStringIndex(answer); end != nil {
		found, _ := onlyJSON(strings.TrimSpace(answer[end[1]:]))
		return found
	}
	return answer
}

// onlyJSON takes a text's one fenced block, or else all from where JSON begins. If that is not JSON, it returns the text.
func onlyJSON(text string) (string, bool) {
	readings := []string{text}
	if block := fenced.FindStringSubmatch(text); block != nil && !endOfThought.MatchString(text[strings.LastIndex(text, "```"):]) {
		readings = append(readings, strings.TrimSpace(block[1]))
	}
	if start := startOfJSON.FindStringIndex(text); start != nil {
		readings = append(readings, text[start[1]-1:])
	}
	for _, reading := range readings {
		if json.Valid([]byte(reading)) {
			return reading, true
		}
	}
	return text, false
}
