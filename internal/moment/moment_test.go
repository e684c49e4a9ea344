package moment

import (
	"testing"
	"time"
)

func TestTimesAreReadAsPeopleWriteThem(t *testing.T) {
	now := time.Date(2026, 3, 31, 12, 0, 0, 0, time.FixedZone("", 2*3600))
	for text, want := range map[string]string{
		"90m": "2026-03-31T08:30:00Z", "7d": "2026-03-24T10:00:00Z", "1w2d": "2026-03-22T10:00:00Z",
		"2026-03-01": "2026-02-28T22:00:00Z", "2026-03-01 14:30:05": "2026-03-01T12:30:05Z", "2026-03-01T14:30": "2026-03-01T12:30:00Z",
		"2026-03-01t14:30:05.25z": "2026-03-01T14:30:05.25Z", "2026-03-01 14:30:05-05:00": "2026-03-01T19:30:05Z",
		"2026-03-01T14:30:05-0500": "2026-03-01T19:30:05Z", "9:15": "2026-03-31T07:15:00Z",
		"7": "", "-2h": "", "yesterday": "", "2026-02-30": "", "03/04/2026": "", "2026": "", "25:00": "", " ": "",
	} {
		got, err := Read("--since", text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q is %v (%v), want %q", text, got, err, want)
		}
	}
}
