//go:build unix

package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	listedFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	quoted        = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	invocation    = regexp.MustCompile(`(?m)(?:^|[ /(])stagebell +([a-z][^|&;<>#\n]*)`)
	usedFlag      = regexp.MustCompile(`(?:^| )(--?[a-z][\w-]*)`)
)

// commands returns the flags of each command, as its help lists them.
func commands(t *testing.T) map[string][]string {
	t.Helper()
	flags := map[string][]string{}
	for _, command := range listedCommand.FindAllStringSubmatch(rig.Stagebell(t, "--help").Output(t), -1) {
		for _, flag := range listedFlag.FindAllStringSubmatch(rig.Stagebell(t, command[1], "--help").Output(t), -1) {
			flags[command[1]] = append(flags[command[1]], flag[1:]...)
		}
	}
	if !slices.Contains(flags["run"], "--answer") {
		t.Fatalf("the help was misread, as %v", flags)
	}
	return flags
}

// invocations returns what follows "stagebell" in a page's code, and the spans that begin with a flag or,
// as "start --wait" does, with a command.
func (p page) invocations(known map[string][]string) (lines []string) {
	code := slices.Concat(p.spans(), p.code("sh"), p.code(""))
	for _, e := range p.exchanges() {
		code = append(code, e.command)
	}
	for _, text := range code {
		for _, match := range invocation.FindAllStringSubmatch(quoted.ReplaceAllString(text, "TEXT"), -1) {
			lines = append(lines, match[1])
		}
	}
	for _, span := range p.spans() {
		if first, _, _ := strings.Cut(span, " "); known[first] != nil || strings.HasPrefix(first, "--") {
			lines = append(lines, span)
		}
	}
	return lines
}

func TestCommandsAndFlagsExist(t *testing.T) {
	t.Parallel()
	known := commands(t)
	var everyFlag []string
	for _, flags := range known {
		everyFlag = append(everyFlag, flags...)
	}
	for _, p := range manual(t) {
		for _, line := range p.invocations(known) {
			command, _, _ := strings.Cut(line, " ")
			flags := known[command]
			if strings.HasPrefix(command, "--") {
				flags = everyFlag
			} else if flags == nil {
				t.Errorf("%s: %q is no command", p.path, line)
				continue
			}
			for _, flag := range usedFlag.FindAllStringSubmatch(line, -1) {
				if !slices.Contains(flags, flag[1]) {
					t.Errorf("%s: in %q, there is no flag %s", p.path, line, flag[1])
				}
			}
		}
	}
}

func TestEveryCommandHasARowOnTheCommandLinePage(t *testing.T) {
	t.Parallel()
	text := read(t, "docs/cli.md")
	for command := range commands(t) {
		if !regexp.MustCompile("(?m)^\\| `" + command + "[ `]").MatchString(text) {
			t.Errorf("%s has none", command)
		}
	}
}
