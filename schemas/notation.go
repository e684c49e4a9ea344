package schemas

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Canonical writes the definition as one line of JSON, which the loader reads like any other file.
func (d Definition) Canonical() ([]byte, error) {
	data, err := marshal(d)
	return unfitForYAML.ReplaceAllFunc(data, func(c []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(c)[0])
	}), err
}

// JSON allows these in a string as they are. YAML refuses them, or takes them for a line break.
var unfitForYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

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
		value, err := marshal(entry.Value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = fmt.Appendf(out, "%s:%s", JSON(entry.Name), value)
	}
	return append(out, '}'), nil
}

// Duration is a length of time, such as 250ms, 30s, 1h30m or 7d.
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText reads what [time.ParseDuration] does, after an optional number of days. It refuses a negative duration.
func (d *Duration) UnmarshalText(text []byte) error {
	var total time.Duration
	var err error
	days, rest, hasDays := strings.Cut(string(text), "d")
	if hasDays {
		total, err = time.ParseDuration(days + "h")
		rest = "0s" + rest
	} else {
		rest = days
	}
	part, restErr := time.ParseDuration(rest)
	if err != nil || restErr != nil || part < 0 || hasDays && strings.Trim(days, "0123456789.") != "" ||
		total > (math.MaxInt64-part)/24 {
		return fmt.Errorf("%q is not a duration: write a number and a unit, such as 250ms, 30s, 15m, 48h or 7d (at most 290 years)",
			Cut(string(text), 40))
	}
	*d = Duration(total*24 + part)
	return nil
}

// Join says when a fan-out is done: one of the constants, or a number of successes in digits.
type Join string

// The joins that are no number.
const (
	JoinAll     Join = "all"
	JoinAny     Join = "any"
	JoinSettled Join = "settled"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (j *Join) UnmarshalText(text []byte) error {
	join := Join(text)
	if n, err := strconv.Atoi(string(text)); err == nil && n > 0 {
		join = Join(strconv.Itoa(n))
	} else if join != JoinAll && join != JoinAny && join != JoinSettled {
		return fmt.Errorf("%q is not a join: write all, any, settled, or a number from 1", Cut(string(text), 40))
	}
	*j = join
	return nil
}

// Writer is who writes a required field.
type Writer struct {
	Kind  From   `json:"-"`     // FromUser or FromEvent, in place of Agent
	Agent string `json:"agent"` // The agent or machine to summon.
}

// UnmarshalText reads the forms that are one word.
func (w *Writer) UnmarshalText(text []byte) error {
	kind := From(text)
	if kind != FromUser && kind != FromEvent {
		return fmt.Errorf("%q is not a writer: write user, event, or { agent: NAME }", Cut(string(text), 40))
	}
	w.Kind = kind
	return nil
}

// MarshalJSON implements [json.Marshaler].
func (w Writer) MarshalJSON() ([]byte, error) {
	if w.Kind == FromUser || w.Kind == FromEvent {
		return marshal(w.Kind)
	}
	return marshal(map[string]string{"agent": w.Agent})
}

// UnmarshalText reads the form that is only a CEL expression.
func (g *GuardSpec) UnmarshalText(text []byte) error {
	g.Expression = string(text)
	return nil
}

// MarshalJSON gives a CEL guard its short form, so that both spellings are stored alike.
func (g GuardSpec) MarshalJSON() ([]byte, error) {
	if g.Backend == "" || g.Backend == BackendCEL {
		return marshal(g.Expression)
	}
	type long GuardSpec
	return marshal(long(g))
}
