// Package moment reads a point in time as people write it.
package moment

import (
	"fmt"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Read takes a time with no zone as local, and one with no date as today's. No text is no time.
func Read(what, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	var ago schemas.Duration
	if ago.UnmarshalText([]byte(text)) == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	plain := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, whole := range []string{plain, now.Format(time.DateOnly) + "T" + plain} {
		for _, layout := range []string{"", "T15:04", "T15:04:05", "T15:04Z07:00", "T15:04:05Z07:00", "T15:04:05Z0700"} {
			if t, err := time.ParseInLocation(time.DateOnly+layout, whole, now.Location()); err == nil && t.Year() > 1 { // the zero time would be no bound
				return t, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%s is %q: give how long ago (90m, 2h, 7d), a date (2026-03-31), or a time (14:30, 2026-03-31T14:30:00Z)",
		what, codec.Cut(text, 40))
}
