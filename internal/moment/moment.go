// Package moment reads a point in time as people write it.
package moment

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Read is [Parse] for the bound of a search, which may also be how long ago, or a time of today. Text with no zone is
// in that of now, and no text is the zero time. What names the flag or parameter, for the error.
func Read(what, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	var ago schemas.Duration
	if ago.UnmarshalText([]byte(text)) == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	t, err := Parse(text, now.Location())
	if errors.Is(err, errNoTime) && clockFirst.MatchString(text) {
		t, err = Parse(now.Format(time.DateOnly)+" "+text, now.Location())
	}
	if errors.Is(err, errNoTime) || err == nil && t.UTC().Year() <= 1 { // the zero time would be no bound
		err = errors.New("give how long ago (90m, 2h, 7d), a date (2026-03-31), or a time (14:30, 2026-03-31T14:30:00Z)")
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%s is %q: %w", what, codec.Cut(text, 40), err)
	}
	return t.In(now.Location()), nil
}

var clockFirst = regexp.MustCompile(`^\s*\d\d?:`)
