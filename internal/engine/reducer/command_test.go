package reducer_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
)

// command is one line of a script.
type command struct {
	verb            string
	args            []string
	options, fields map[string]string
}

func (c command) arg(i int) string {
	if i >= len(c.args) {
		return ""
	}
	return c.args[i]
}

func (c command) has(option string) bool {
	_, ok := c.options[option]
	return ok
}

// word is an optional name, and then a quoted text with an optional count, or anything without a space.
var word = regexp.MustCompile(`(?:(-?\w+:?)=)?(?:("(?:[^"\\]|\\.)*")(?:\*(\d+))?|(\S+))`)

func parseCommand(t *testing.T, line string) command {
	verb, rest, _ := strings.Cut(line, " ")
	c := command{verb: verb, options: map[string]string{}, fields: map[string]string{}}
	for _, match := range word.FindAllStringSubmatch(rest, -1) {
		name, quoted, count, text := match[1], match[2], match[3], match[4]
		if strings.HasSuffix(name, ":") {
			text += quoted
		} else if quoted != "" {
			var err error
			text, err = strconv.Unquote(quoted)
			check(t, err)
		}
		if n, err := strconv.Atoi(count); err == nil {
			text = strings.Repeat(text, n)
		}
		switch {
		case strings.HasPrefix(name, "-"):
			c.options[name[1:]] = text
		case name != "":
			c.fields[name] = text
		case quoted == "" && text[0] == '-':
			c.options[text[1:]] = ""
		default:
			c.args = append(c.args, text)
		}
	}
	return c
}

func parseJSON(t *testing.T, text string) any {
	plain, err := codec.ParseJSON([]byte(text))
	check(t, err)
	return plain
}
