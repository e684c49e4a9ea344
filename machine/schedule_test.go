package machine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

func scheduled(schedule string) string {
	return "fsm: { name: m, initialState: end, states: { end: { terminal: true } }, schedule: " + schedule + " }"
}

func scheduleOf(t *testing.T, schedule string) *compiled.Schedule {
	t.Helper()
	return sound(t, scheduled(schedule)).Callee("m").Machine.Schedule
}

func utc(text string) time.Time {
	t, _ := time.Parse(time.DateTime, text)
	return t
}

func TestTicksThroughClockChanges(t *testing.T) {
	for _, test := range []struct{ cron, from, want string }{
		{"30 2 * * *", "2030-03-09 12:00:00", "10 07:30, 11 06:30, 12 06:30"}, // 2:30 does not exist on the 10th
		{"30 1 * * *", "2030-11-02 12:00:00", "03 05:30, 04 06:30, 05 06:30"}, // 1:30 comes twice on the 3rd
		{"30 * * * *", "2030-11-03 05:00:00", "03 05:30, 03 06:30, 03 07:30"},
		{"0 0 13 * FRI", "2030-01-05 12:00:00", "11 05:00, 13 05:00, 18 05:00"},
	} {
		s := scheduleOf(t, fmt.Sprintf("{ cron: %q, timezone: America/New_York }", test.cron))
		var ticks []string
		for tick := s.Next(utc(test.from)); len(ticks) < 3; tick = s.Next(tick) {
			ticks = append(ticks, tick.UTC().Format("02 15:04"))
		}
		if got := strings.Join(ticks, ", "); got != test.want {
			t.Errorf("%s ticks at %s, want %s", test.cron, got, test.want)
		}
	}
}

func TestOtherWaysToWriteASchedule(t *testing.T) {
	for cron, want := range map[string]string{ // from Tuesday, 1 January 2030
		"@every 1d":        "Wed 2 Jan 06:00, Thu 3 Jan 06:00",
		"@every 1w":        "Tue 8 Jan 06:00, Tue 15 Jan 06:00",
		"0 9 L * *":        "Thu 31 Jan 09:00, Thu 28 Feb 09:00",
		"0 9 LW 3,6 *":     "Fri 29 Mar 09:00, Fri 28 Jun 09:00",
		"0 9 * * MON#2":    "Mon 14 Jan 09:00, Mon 11 Feb 09:00",
		"0 9 * * FRI#L":    "Fri 25 Jan 09:00, Fri 22 Feb 09:00",
		"0 9 * * 5L":       "Fri 25 Jan 09:00, Fri 22 Feb 09:00",
		"0 9 * 2 MON#5":    "Mon 29 Feb 09:00, Mon 29 Feb 09:00",
		"0 12 * * ? *":     "Tue 1 Jan 12:00, Wed 2 Jan 12:00",
		"0 12 ? * 2-3 *":   "Tue 1 Jan 12:00, Mon 7 Jan 12:00",
		"0 12 ? * 6L *":    "Fri 25 Jan 12:00, Fri 22 Feb 12:00",
		"0 12 ? * 2#1 *":   "Mon 7 Jan 12:00, Mon 4 Feb 12:00",
		"0 0 12 * * ?":     "Tue 1 Jan 12:00, Wed 2 Jan 12:00",
		"0 0 12 ? * MON *": "Mon 7 Jan 12:00, Mon 14 Jan 12:00",
		"0 12 * * * *":     "Tue 1 Jan 06:12, Tue 1 Jan 07:12",
	} {
		s := scheduleOf(t, fmt.Sprintf("{ cron: %q }", cron))
		first := s.Next(utc("2030-01-01 06:00:00"))
		if got := first.Format("Mon 2 Jan 15:04, ") + s.Next(first).Format("Mon 2 Jan 15:04"); got != want {
			t.Errorf("%s ticks at %s, want %s", cron, got, want)
		}
	}
}

func TestTheLatestOfManyMissedTicks(t *testing.T) {
	after, through := utc("2020-01-01 00:00:00"), utc("2030-06-15 10:20:30")
	for cron, want := range map[string]string{
		"* * * * * *": "2030-06-15 10:20:30", "@yearly": "2030-01-01 00:00:00",
		"* * * * 1 *": "2030-01-31 23:59:59", "@every 1d": "2030-06-15 00:00:00", "@every 1w": "2030-06-12 00:00:00",
	} {
		s := scheduleOf(t, fmt.Sprintf("{ cron: %q }", cron))
		if got := s.Latest(after, through); !got.Equal(utc(want)) {
			t.Errorf("%s: got %v, want %s", cron, got, want)
		}
		if got := s.Latest(through, after); !got.IsZero() {
			t.Errorf("%s: with the clock set back, got %v", cron, got)
		}
	}
}

func TestFaultsInSchedulesAndLimits(t *testing.T) {
	for text, want := range map[string]string{
		scheduled(`{ cron: "61 * * * *" }`):                                                 "no cron schedule",
		scheduled(`{ cron: "0 0 30 2 *" }`):                                                 "no such day",
		scheduled(`{ cron: "TZ=UTC 0 0 * * *" }`):                                           "as timezone",
		scheduled(`{ cron: "@daily", timezone: Mars }`):                                     "no time zone",
		scheduled(`{ cron: "0 12 * * ? 2031" }`):                                            "ends with a year",
		scheduled(`{ cron: "0 12 ? * 0 *" }`):                                               "no cron schedule",
		scheduled(`{ cron: "0 0 12 ? * 2" }`):                                               "by its name",
		scheduled(`{ cron: "? 12 * * *" }`):                                                 "only for the day",
		scheduled(`{ cron: "@every 1500ms" }`):                                              "whole number of seconds",
		scheduled(`{ cron: "@every 0s" }`):                                                  "at least a second",
		scheduled(`{ cron: "@every day" }`):                                                 "not a duration",
		scheduled(`{ cron: "@manual" }`):                                                    "no such day",
		scheduled(`{ timezone: UTC }`):                                                      "cron",
		"agents: [{ id: a, type: external, limit: { rate: fast } }]":                        "not a rate",
		"agents: [{ id: a, type: external, limit: { rate: 0/s } }]":                         "not a rate",
		"agents: [{ id: a, type: sequential, sub_agents: [b], limit: { concurrency: 2 } }]": "on the agents that it calls",
	} {
		if _, findings := parse(text); findings.Err() == nil || !strings.Contains(findings.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, findings, want)
		}
	}
	for rate, want := range map[string]time.Duration{
		"4": time.Second / 4, "0.5": 2 * time.Second, "120/m": time.Second / 2, "2 / min": 30 * time.Second, "5/10s": 2 * time.Second, "24/d": time.Hour,
	} {
		if got := sound(t, "agents: [{ id: a, type: external, limit: { rate: "+rate+" } }]").Callee("a").Interval; got != want {
			t.Errorf("the rate %s gives %v, want %v", rate, got, want)
		}
	}
}

// A line that passes the check has ticks that go forward, and each is the latest up to itself.
func FuzzCron(f *testing.F) {
	for _, line := range []string{"30 2 * * *", "0 12 ? * 6L *", "0 0 12 ? * MON#2 *", "*/20 0 9 LW 3,6 *", "0 9 13 * 1-5", "@every 1d", "@weekly"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		set, findings := parse(scheduled(`{ "timezone": "America/New_York", "cron": ` + schemas.JSON(line) + " }"))
		if findings.Err() != nil {
			return
		}
		s, last := set.Callee("m").Machine.Schedule, utc("2030-03-10 06:59:58") // just before the clocks change
		for range 3 {
			tick := s.Next(last)
			if !tick.After(last) || !s.Latest(last, tick).Equal(tick) || !s.Latest(last, tick.Add(-time.Second)).IsZero() {
				t.Fatalf("after %v, %q ticks at %v, and the latest by then is %v", last, line, tick, s.Latest(last, tick))
			}
			last = tick
		}
	})
}
