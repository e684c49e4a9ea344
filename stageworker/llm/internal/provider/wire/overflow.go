package wire

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
)

// Few servers have a code for a request that is too long for the model's window.
var overflowWords = regexp.MustCompile(`(?i)context[ _](length|size|window|limit)|(prompt|input) is too long|maximum (prompt|model) length|` +
	`(input|prompt) token count.* exceeds|model token limit|reduce the length of the messages|request_too_large`)

// What servers say of the window, and of the request's tokens. The first that matches counts.
var (
	windowWords = patterns(`maximum (?:context|prompt|model) length (?:is|of) (\d+)`, `> (\d+) maximum`, `context limit: \d+ \+ \d+ > (\d+)`,
		`tokens allowed \((\d+)`, `context size \((\d+)`, `(\d+) maximum context`, `context length of (?:only )?(\d+)`, `limit(?: of|:) (\d+)`)
	sizeWords = patterns(`(\d+) in (?:the messages|your prompt)`, `(\d+) input tokens`, `(?:too long|context limit): (\d+)`,
		`(?:resulted in|requested(?: about)?|contains|token count(?: of)?|request) \(?(\d+)`)
)

func patterns(texts ...string) (compiled []*regexp.Regexp) {
	for _, text := range texts {
		compiled = append(compiled, regexp.MustCompile(text))
	}
	return compiled
}

func firstNumber(patterns []*regexp.Regexp, text string) int64 {
	for _, pattern := range patterns {
		if found := pattern.FindStringSubmatch(text); found != nil {
			n, _ := strconv.ParseInt(found[1], 10, 32) // too many digits give the largest
			return n
		}
	}
	return 0
}

// overflow reports whether a smaller request might be taken. A rate limit may speak of tokens and their length too.
func (p problem) overflow(status int) bool {
	return status == http.StatusRequestEntityTooLarge ||
		status != http.StatusTooManyRequests && overflowWords.MatchString(p.Message+" "+p.Type+" "+string(p.Code))
}

// sizes gives the model's window and the request's tokens, each 0 if the server has not said.
func (p problem) sizes() (window, tokens int64) {
	return cmp.Or(p.Window, firstNumber(windowWords, p.Message)), cmp.Or(p.Tokens, firstNumber(sizeWords, p.Message))
}
