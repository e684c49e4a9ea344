package machine_test

import (
	"archive/zip"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"
)

// zones returns every zone that Go knows.
func zones(t *testing.T) (all []*time.Location) {
	t.Helper()
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	for _, file := range archive.File {
		zone, err := time.LoadLocation(file.Name)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, zone)
	}
	return all
}

// Times here are seconds since 1970. What a clock shows is written the same way, as if it were in UTC.
const minute, day = 60, 24 * 60 * 60

func offsetAt(zone *time.Location, t int64) int64 {
	_, offset := time.Unix(t, 0).In(zone).Zone()
	return int64(offset)
}

// changes finds when a zone's clocks change, by looking at them.
func changes(zone *time.Location, from, until int64) (found []int64) {
	const step = 6 * day
	before := offsetAt(zone, from)
	for t := from; t < until; t += step {
		if after := offsetAt(zone, t+step); after != before {
			found = append(found, t+int64(sort.Search(step, func(i int) bool { return offsetAt(zone, t+int64(i)) != before })))
			before = after
		}
	}
	return found
}

// watch finds the ticks between two times by reading the clock once a minute.
func watch(zone *time.Location, from, until int64, everyHour bool, matches func(shown time.Time) bool) (ticks []int64) {
	highest := from + offsetAt(zone, from)
	for t := from + minute; t <= until; t += minute {
		shown := t + offsetAt(zone, t)
		for skipped := highest + minute; skipped < shown; skipped += minute {
			if matches(time.Unix(skipped, 0).UTC()) {
				ticks = append(ticks, t+skipped-highest-minute)
			}
		}
		if (shown > highest || everyHour) && matches(time.Unix(shown, 0).UTC()) {
			ticks = append(ticks, t)
		}
		highest = max(highest, shown)
	}
	slices.Sort(ticks)
	return slices.Compact(ticks)
}

func TestEveryChangeOfEveryZone(t *testing.T) {
	t.Parallel()
	seen := map[[3]int64]bool{}
	for _, zone := range zones(t) {
		for _, change := range changes(zone, utc("2000-01-01 00:00:00").Unix(), utc("2045-01-01 00:00:00").Unix()) {
			// Changes differ for a schedule only by their offsets, their time of day, and whether a month begins.
			before := offsetAt(zone, change-1)
			local := time.Unix(change+before, 0).UTC()
			kind := [3]int64{before, offsetAt(zone, change), (change+before)%day + day*int64(min(local.Day(), 2))}
			if !seen[kind] {
				seen[kind] = true
				compareAround(t, zone, change)
			}
		}
	}
	if len(seen) < 200 {
		t.Errorf("only %d kinds of change were found", len(seen))
	}
}

// Past the changes that a zone lists, Go works them out year by year.
func TestTheEndOfALeapYear(t *testing.T) {
	zone, _ := time.LoadLocation("Australia/Sydney")
	compareAround(t, zone, utc("2040-12-31 12:00:00").Unix())
}

func compareAround(t *testing.T, zone *time.Location, change int64) {
	t.Helper()
	from, until := change-2*day, change+2*day
	old := time.Unix(change+offsetAt(zone, change-1), 0).UTC() // what the clocks were about to show
	last := old.Add(-time.Minute)
	for cron, matches := range map[string]func(time.Time) bool{
		"0 0 * * *":       func(c time.Time) bool { return c.Hour() == 0 && c.Minute() == 0 },
		"0 9 * * *":       func(c time.Time) bool { return c.Hour() == 9 && c.Minute() == 0 },
		"*/20 23-4 * * *": func(c time.Time) bool { return (c.Hour() == 23 || c.Hour() <= 4) && c.Minute()%20 == 0 },
		"10,45 * * * *":   func(c time.Time) bool { return c.Minute() == 10 || c.Minute() == 45 },
		fmt.Sprintf("%d %d %d * *", old.Minute(), old.Hour(), old.Day()):        func(c time.Time) bool { return c.Equal(old) },
		fmt.Sprintf("%d %d * * %d", last.Minute(), last.Hour(), last.Weekday()): func(c time.Time) bool { return c.Equal(last) },
	} {
		s := scheduleOf(t, fmt.Sprintf("{ cron: %q, timezone: %q }", cron, zone))
		var got []int64
		for tick := s.Next(time.Unix(from, 0)); tick.Unix() <= until && len(got) < 1000; tick = s.Next(tick) {
			got = append(got, tick.Unix())
		}
		want := watch(zone, from, until, strings.Fields(cron)[1] == "*", matches)
		if !slices.Equal(got, want) {
			t.Fatalf("%q in %s around %s ticks at %v, want %v", cron, zone, old, got, want)
		}
		// A coordinator may begin at any time, and one that comes back makes up for the last tick.
		for now := change - 90*minute; now <= change+90*minute; now += 15 * minute {
			i, _ := slices.BinarySearch(want, now+1)
			if next := s.Next(time.Unix(now, 0)); i < len(want) && next.Unix() != want[i] {
				t.Fatalf("%q in %s ticks at %d after %d, want %d", cron, zone, next.Unix(), now, want[i])
			}
			if latest := s.Latest(time.Unix(from, 0), time.Unix(now, 0)); latest.IsZero() != (i == 0) || i > 0 && latest.Unix() != want[i-1] {
				t.Fatalf("%q in %s last ticked at %v before %d, want one of %v", cron, zone, latest, now, want)
			}
		}
	}
}
