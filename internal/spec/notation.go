package spec

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Canonical writes the definition as one line of JSON, which the loader reads like any other file.
func (d Definition) Canonical() ([]byte, error) {
	data, err := codec.Marshal(d)
	return unfitForYAML.ReplaceAllFunc(data, func(c []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(c)[0])
	}), err
}

// JSON allows these in a string as they are. YAML refuses them, or takes them for a line break.
var unfitForYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// Ordered is a mapping that keeps the order in which it was written.
type Ordered[T any] []Named[T]

// Named is one entry of an [Ordered].
type Named[T any] struct {
	Name  string
	Value T
}

// MarshalJSON implements [json.Marshaler].
func (o Ordered[T]) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, entry := range o {
		value, err := codec.Marshal(entry.Value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = fmt.Appendf(out, "%s:%s", schemas.JSON(entry.Name), value)
	}
	return append(out, '}'), nil
}

// Writer is who writes a required field.
type Writer struct {
	Kind  schemas.From `json:"-"`     // any but FromAgent, in place of Agent
	Agent string       `json:"agent"` // The agent or machine to summon.
}

// Person reports whether a writer is a person, who is asked anew in each visit.
func Person(from schemas.From) bool { return from == schemas.FromUser || from == schemas.FromSubmitter }

// DescribeWriter names a writer that is no agent, to follow "from".
func DescribeWriter(from schemas.From) string {
	return map[schemas.From]string{schemas.FromUser: "a user", schemas.FromSubmitter: "the submitter", schemas.FromEvent: "an event"}[from]
}

// UnmarshalText reads the forms that are one word.
func (w *Writer) UnmarshalText(text []byte) error {
	kind := schemas.From(text)
	if !Person(kind) && kind != schemas.FromEvent {
		return fmt.Errorf("%q is not a writer: write user, submitter, event, or { agent: NAME }", codec.Cut(string(text), 40))
	}
	w.Kind = kind
	return nil
}

// MarshalJSON implements [json.Marshaler].
func (w Writer) MarshalJSON() ([]byte, error) {
	if Person(w.Kind) || w.Kind == schemas.FromEvent {
		return codec.Marshal(w.Kind)
	}
	return codec.Marshal(map[string]string{"agent": w.Agent})
}

// UnmarshalText reads the form that is only a CEL expression.
func (g *GuardSpec) UnmarshalText(text []byte) error {
	g.Expression = string(text)
	return nil
}

// MarshalJSON gives a CEL guard its short form, so that both spellings are stored alike.
func (g GuardSpec) MarshalJSON() ([]byte, error) {
	if g.Backend == "" || g.Backend == BackendCEL {
		return codec.Marshal(g.Expression)
	}
	type long GuardSpec
	return codec.Marshal(long(g))
}

// UnmarshalText reads the form that is only a name.
func (c *CompensateSpec) UnmarshalText(text []byte) error {
	c.Call = string(text)
	return nil
}

// MarshalJSON gives the short form where it says all, so that both spellings are stored alike.
func (c CompensateSpec) MarshalJSON() ([]byte, error) {
	if c == (CompensateSpec{Call: c.Call}) {
		return codec.Marshal(c.Call)
	}
	type long CompensateSpec
	return codec.Marshal(long(c))
}

// Input is what a call is sent: a template, as a string, or a mapping or list with templates at any depth, which
// is sent as JSON.
type Input any
