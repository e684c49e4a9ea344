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
