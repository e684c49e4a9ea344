package schemas

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
)

// Duration is a length of time, such as 250ms, 30s, 1h30m, 7d or 2w.
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

var durationParts = regexp.MustCompile(`^(?:([0-9.]+)w)?(?:([0-9.]+)d)?([^-]*)$`)

// UnmarshalText reads what [time.ParseDuration] does, after optional numbers of weeks and of days. A day is
// 24 hours. It refuses a negative duration.
func (d *Duration) UnmarshalText(text []byte) error {
	refusal := fmt.Errorf("%q is not a duration: write a number and a unit, such as 250ms, 30s, 15m, 48h, 7d or 2w (at most 290 years)",
		codec.Cut(string(text), 40))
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
		return fmt.Errorf("%q is not a join: write all, any, settled, or a number from 1", codec.Cut(string(text), 40))
	}
	*j = join
	return nil
}
