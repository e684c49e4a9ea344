package trigger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// An answer that finds no run waits for one for EarlyAge, and a trigger keeps MaxEarly of those.
const (
	EarlyAge = 24 * time.Hour
	MaxEarly = 10_000
)

// Ambiguous is the refusal of an answer that fits several live runs.
func Ambiguous(machine string, target Target, runs []string) error {
	return fmt.Errorf("several live runs of %s have %s, such as %s", machine, target, strings.Join(slices.Sorted(slices.Values(runs))[:2], " and "))
}

// Late is the refusal of an answer that fits only runs that have ended.
func Late(machine string, target Target, run string, status schemas.Status) error {
	return fmt.Errorf("no live run of %s has %s: run %s has already ended as %s", machine, target, run, status)
}

// Unclaimed is the refusal of an answer that has waited in vain.
func Unclaimed(machine string, target Target) error {
	return fmt.Errorf("no run of %s with %s has appeared within a day", machine, target)
}
