package schemas_test

import (
	"testing"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

func TestDurationText(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "250ms": 250 * time.Millisecond, "1h30m": 90 * time.Minute, "7d": 168 * time.Hour, "0.5d": 12 * time.Hour, "1d2h": 26 * time.Hour,
		"1w": 168 * time.Hour, "2w1d30m": 360*time.Hour + 30*time.Minute,
	} {
		var d schemas.Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || time.Duration(d) != want {
			t.Errorf("%s gave %v, %v; want %v", text, time.Duration(d), err, want)
		}
	}
	for _, text := range []string{"", "30", "d", "-1s", "-1d", "1d-1h", "1h2d", "1d5", "1d1d", "2 days", "w", "1d1w", "1w1w", "20000w", "200000d", "106751d24h"} {
		var d schemas.Duration
		if d.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was read as %v", text, time.Duration(d))
		}
	}
}

// A duration, a rate or a time that is taken can be used, and reads the same when it is written again.
func FuzzNotation(f *testing.F) {
	for _, text := range []string{"1w2.5d3h", "290y", "15250w", "3 / 10s", "NaN/day", "-1/s", `"2026-03-31T14:30:00.5+02:00"`, `"9999-12-31T23:59:59-01:00"`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var duration, sameDuration schemas.Duration
		if duration.UnmarshalText(text) == nil {
			written, _ := duration.MarshalText()
			if err := sameDuration.UnmarshalText(written); err != nil || sameDuration != duration || duration < 0 {
				t.Fatalf("the duration %q is written as %s: %v", text, written, err)
			}
		}
		var rate schemas.Rate
		if rate.UnmarshalText(text) == nil {
			if count, period := rate.Split(); !(count > 0) || period <= 0 {
				t.Fatalf("the rate %q is %v in %v", text, count, period)
			}
		}
		var moment, sameMoment schemas.Time
		if moment.UnmarshalJSON(text) == nil {
			if written, err := moment.MarshalJSON(); err != nil || sameMoment.UnmarshalJSON(written) != nil || sameMoment != moment {
				t.Fatalf("the time %s is written as %s: %v", text, written, err)
			}
		}
	})
}
