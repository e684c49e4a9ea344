package expr

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

func TestTimestampsAsTheyAreWritten(t *testing.T) {
	for want, texts := range map[string][]string{
		"2027-01-31T00:00:00Z": {
			"2027-01-31", " 2027-01-31\n", "2027/01/31", "2027.1.31", "20270131", "31 January 2027", "31-JAN-2027", "31st of Jan. 2027",
			"January 31, 2027", "Sunday, January 31st, 2027", "31.01.2027", "1/31/2027", "Jan 31, 2027 12:00 AM",
		},
		"2027-01-31T14:05:00Z": {
			"2027-01-31T14:05:00Z", "2027-01-31t14:05:00z", "2027-01-31T14:05", "2027-01-31 14:05:00", "2027-01-31 14:05 UTC", "20270131T140500Z",
			"Sun, 31 Jan 2027 14:05:00 GMT", "Sun Jan 31 14:05:00 UTC 2027", "Sun Jan 31 14:05:00 2027", "2027-01-31 14:05:00+00",
			"January 31, 2027 at 2:05 p.m.", "1/31/2027, 2:05:00\u202fPM", "2027-01-31 14:05:00 +0000 UTC",
		},
		"2027-01-31T14:05:00+01:00": {
			"2027-01-31T14:05:00+01:00", "2027-01-31T14:05:00+0100", "20270131T1405+01", "2027-01-31 14:05:00 +0100 CET",
			"Sun, 31 Jan 2027 14:05:00 +0100", "Sun Jan 31 14:05:00 2027 +0100", "2027-01-31T14:05+01:00[Europe/Paris]", "2027-01-31 14:05 Europe/Paris",
			"Sun Jan 31 2027 14:05:00 GMT+0100 (Central European Standard Time)",
		},
		"2027-01-31T14:05:00-03:30":   {"2027-01-31 14:05:00-03:30", "2027-01-31 14:05 America/St_Johns"},
		"2027-01-31T14:05:00.123456Z": {"2027-01-31T14:05:00.123456", "2027-01-31 14:05:00,123456"},
		"2027-09-09T17:00:00Z":        {"9 Sept 2027 5pm", "09/09/2027 17:00", "Thu Sep  9 17:00:00 2027"},

		"either way round":        {"01/02/2027", "1.2.2027 10:00"},
		"several zones":           {"2027-01-31 14:05 CST", "Sun Jan 31 14:05:00 IST 2027"},
		"another day of the week": {"Monday 31 January 2027"},
		"write a date such as": {
			"", "tomorrow", "2027", "2027-01", "2027-02-29", "2027-31-01", "31/01/27", "14:05", "2027-01-31 25:00", "2027-01-31 14:05 PM",
			"2027-01-31 14:05 +25:00", "2027-01-31 14:05 Local", "2027-01-31 14:05 Mars/Olympus", "1801404300", "2027-01-31 to 2027-02-01",
			"2027-01-31 09:00-17:00",
		},
	} {
		for _, text := range texts {
			if got := shown(t, "timestamp(data)", schemas.JSON(text)); got != want && (want[0] == '2' || !strings.Contains(got, want)) {
				t.Errorf("%q gives %s, want %s", text, got, want)
			}
		}
	}
}

func TestTimesAndDurationsInExpressions(t *testing.T) {
	for source, want := range map[string]string{
		"timestamp('2027-01-31') + duration('1w1d')": "2027-02-08T00:00:00Z",
		"timestamp('2027-01-31') + duration('-1d')":  "2027-01-30T00:00:00Z",
		"duration('1d12h') == duration('36h')":       "true",
		"timestamp(data.seconds)":                    "2027-01-31T14:05:00.25Z",
		"timestamp(data.seconds * 1000)":             "timestamp(): 1.80140430025e+12 is out of range for seconds since 1970",
	} {
		if got := shown(t, source, `{"seconds": 1801404300.25}`); got != want {
			t.Errorf("%s = %s, want %s", source, got, want)
		}
	}
}
