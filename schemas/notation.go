package schemas

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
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

// Duration is a length of time, such as 250ms, 30s, 1h30m, 7d or 2w.
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

var durationParts = regexp.MustCompile(`^(?:([0-9.]+)w)?(?:([0-9.]+)d)?([^-]*)$`)

// UnmarshalText reads what [time.ParseDuration] does, after optional numbers of weeks and of days. A day is
// 24 hours. It refuses a negative duration.
func (d *Duration) UnmarshalText(text []byte) error {
	refusal := fmt.Errorf("%q is not a duration: write a number and a unit, such as 250ms, 30s, 15m, 48h, 7d or 2w (at most 290 years)",
		Cut(string(text), 40))
	parts := durationParts.FindStringSubmatch(string(text))
	if parts == nil || len(text) == 0 {
		return refusal
	}
	var total time.Duration
	for i, unit := range []struct {
		suffix string
		times  time.Duration
	}{{"h", 7 * 24}, {"h", 24}, {"", 1}} {
		if parts[i+1] == "" {
			continue
		}
		part, err := time.ParseDuration(parts[i+1] + unit.suffix)
		if err != nil || part > (math.MaxInt64-total)/unit.times {
			return refusal
		}
		total += part * unit.times
	}
	*d = Duration(total)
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
