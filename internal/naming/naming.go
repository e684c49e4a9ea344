// Package naming holds the rules for the names of runs, machines, states, fields and agents.
package naming

import (
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
)

// MaxLength is the most characters in a name.
const MaxLength = 128

// Check refuses what cannot be one token of a subject. What says what the name is of, such as
// "run id" or "state".
func Check(what, name string) error {
	if name == "" {
		return fmt.Errorf("the %s is empty", what)
	}
	if len(name) > MaxLength {
		return fmt.Errorf("%s %q is longer than %d characters", what, codec.Cut(name, 40), MaxLength)
	}
	for _, c := range name {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_' {
			return fmt.Errorf("%s %q holds %q: use only letters, digits, - and _", what, name, c)
		}
	}
	return nil
}

// CheckCallee is [Check] for an agent or a machine, whose name has a dot for each level of nesting.
func CheckCallee(what, name string) error {
	if len(name) > maxCalleeLength {
		return fmt.Errorf("%s %q is longer than %d characters", what, codec.Cut(name, 40), maxCalleeLength)
	}
	for part := range strings.SplitSeq(name, ".") {
		if part == "" && name != "" {
			return fmt.Errorf("%s %q needs a name on each side of every dot", what, name)
		}
		if err := Check(what, part); err != nil {
			return err
		}
	}
	return nil
}

// Escape makes one subject token of a nested name: brief.writer travels as brief=writer.
func Escape(name string) string { return strings.ReplaceAll(name, ".", "=") }

// An agent's name is also the name of its JetStream consumer, which may have 255 bytes.
const maxCalleeLength = 250
