package schemas

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// CheckName refuses what cannot be one token of a subject. What says what the name is of, such as
// "run id" or "state".
func CheckName(what, name string) error {
	if name == "" {
		return fmt.Errorf("the %s is empty", what)
	}
	if len(name) > MaxNameLength {
		return fmt.Errorf("%s %q is longer than %d characters", what, Cut(name, 40), MaxNameLength)
	}
	for _, c := range name {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_' {
			return fmt.Errorf("%s %q holds %q: use only letters, digits, - and _", what, name, c)
		}
	}
	return nil
}

// CheckCallee is [CheckName] for an agent or a machine, whose name has a dot for each level of nesting.
func CheckCallee(what, name string) error {
	if len(name) > maxCalleeLength {
		return fmt.Errorf("%s %q is longer than %d characters", what, Cut(name, 40), maxCalleeLength)
	}
	for part := range strings.SplitSeq(name, ".") {
		if part == "" && name != "" {
			return fmt.Errorf("%s %q needs a name on each side of every dot", what, name)
		}
		if err := CheckName(what, part); err != nil {
			return err
		}
	}
	return nil
}

// An agent's name is also the name of its JetStream consumer, which may have 255 bytes.
const maxCalleeLength = 250

// Cut shortens text to at most n bytes and an ellipsis, without splitting a character.
func Cut(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n] + "…"
}
