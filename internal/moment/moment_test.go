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
		"Sun Mar  1 14:30:05 UTC 2026": "2026-03-01T14:30:05Z", "2026-03-01 14:30:05 +0100": "2026-03-01T13:30:05Z", "1 March 2026": "2026-02-28T22:00:00Z",
		"0001-01-01T00:00:00Z": "", "2026-03-01 14:30 CST": "",
		"7": "", "-2h": "", "yesterday": "", "2026-02-30": "", "03/04/2026": "", "2026": "", "25:00": "", " ": "",
	} {
		got, err := Read("--since", text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q is %v (%v), want %q", text, got, err, want)
		}
	}
}

// What is read as a time is read the same from the usual ways of printing it, and a standard form by either function.
func FuzzTime(f *testing.F) {
	for _, text := range []string{
		"2027-01-31", "2027-01-31T14:05:00.5+01:00", "20270131T1405Z", "Sunday, January 31st, 2027 at 2:05 p.m.", "Sun Jan 31 14:05:00 2027 +0100",
		"31.01.2027 14:05 Europe/Paris", "1/31/2027, 2:05:00 PM", "9 Sept 2027 5pm", "9:15", "1w2d",
	} {
		f.Add(text)
	}
	now := time.Date(2026, 3, 31, 12, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if bound, err := Read("--since", text, now); err == nil && bound.IsZero() != (text == "") {
			t.Fatalf("%q is the bound %v", text, bound)
		}
		got, err := Parse(text, time.UTC)
		if err != nil {
			return
		}
		if standard, is := Standard(text); is && !standard.Equal(got) {
			t.Fatalf("%q is both %v and %v", text, got, standard)
		}
		if _, offset := got.Zone(); offset%60 != 0 || offset < -12*3600 || offset >= 15*3600 { // as some zones had before standard time
			got = got.UTC()
		}
		if got.Year() < 0 || got.Year() > 9999 {
			return
		}
		for _, layout := range []string{time.RFC3339Nano, "Mon, 2 Jan 2006 15:04:05.999999999 -0700", "January 2, 2006 at 3:04:05.999999999 PM Z07:00"} {
			if again, err := Parse(got.Format(layout), time.UTC); err != nil || !again.Equal(got) {
				t.Fatalf("%q is %v, but %q is %v: %v", text, got, got.Format(layout), again, err)
			}
		}
	})
}
