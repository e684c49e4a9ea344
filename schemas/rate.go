package schemas

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
)

// Limit bounds an agent's calls over all its workers together.
type Limit struct {
	// The most calls that run at once.
	Concurrency int `json:"concurrency,omitempty" min:"1"`
	// The most calls that begin in a time, evenly spaced, such as 10/s, 500/m or 3/10s. A bare number is per second.
	Rate Rate `json:"rate,omitempty"`
	// New calls wait while more tokens than this have been reported in the last period, such as 200000/m.
	Tokens Rate `json:"tokens,omitempty"`
}

// Rate is a count and a time, such as 10/s.
type Rate string

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rate) UnmarshalText(text []byte) error {
	*r = Rate(text)
	if count, period := r.Split(); !(float64(period)/count >= 1 && float64(period)/count < 1<<62) {
		return fmt.Errorf("%q is not a rate: write a count and a time, such as 10/s, 500/m, 1000/h or 3/10s", codec.Cut(string(text), 40))
	}
	return nil
}

// Split returns the count and the time, each of which is 0 if it cannot be read.
func (r Rate) Split() (count float64, period time.Duration) {
	number, unit, hasUnit := strings.Cut(strings.ReplaceAll(string(r), " ", ""), "/")
	words := map[string]string{"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d", "week": "w"}
	if short, isWord := words[unit]; isWord {
		unit = short
	} else if !hasUnit {
		unit = "s"
	}
	var per Duration
	if per.UnmarshalText([]byte(unit)) != nil && per.UnmarshalText([]byte("1"+unit)) != nil {
		per = 0
	}
	count, _ = strconv.ParseFloat(number, 64)
	return count, time.Duration(per)
}
