package moment

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a named zone must work on a host that has no zone files
)

// MaxBytes is the length of the longest text that can be a time.
const MaxBytes = 100

var (
	errNoTime     = errors.New("write a date such as '2030-01-31', or a time such as '2030-01-31T09:00:00Z'")
	errDayOrMonth = errors.New("its day and month could be either way round: write the year first, or the month by its name")
	errZoneName   = errors.New("an abbreviation can stand for several zones: write an offset such as +01:00, or a name such as Europe/Paris")
	errWeekday    = errors.New("that date falls on another day of the week")
)

var (
	// timeParts are the date, the clock, am or pm, the zone, and a year after it all, as `date` prints.
	timeParts        = regexp.MustCompile(`(?i)^(.+?)(?:T|,? at |,? |_)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|\d\d? ?[ap]\.?m\b\.?)( ?[ap]\.?m\b\.?)?(.*?)( \d{4})?$`)
	yearBeforeOffset = regexp.MustCompile(`(:\d\d)( \d{4})( [-+]\d{4})$`) // as git prints
	compact          = regexp.MustCompile(`(?i)^(\d{8})T(\d\d)(\d\d)(\d\d)?`)
	offset           = regexp.MustCompile(`(?i)^(?:GMT|UTC)?([-+])(\d\d?):?([0-5]\d)?(?: [-+\w]+| \(.*\)|\[.*\])?$`)
	zoneName         = regexp.MustCompile(`^[A-Z]\w+(/[-+\w]+)+$`)
	weekday          = regexp.MustCompile(`(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? `)
	ordinal          = regexp.MustCompile(`(?i)(\d)(st|nd|rd|th)( of)?\b`)
)

// Standard reads only the two commonest forms, quickly: a date, which is in UTC, and RFC 3339.
func Standard(text string) (_ time.Time, ok bool) {
	layout := time.RFC3339
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	t, err := time.Parse(layout, text[:min(len(text), MaxBytes)])
	return withFixedZone(t), err == nil && len(text) <= MaxBytes
}

// Parse reads the ways of writing a date, or a date and a time, that have only one meaning. Text that names no zone is
// in the given one, and a date is the midnight that begins it. The result has a fixed offset.
func Parse(text string, zone *time.Location) (time.Time, error) {
	if len(text) > MaxBytes {
		return time.Time{}, errNoTime
	}
	text = strings.Join(strings.Fields(text), " ")
	if m := compact.FindStringSubmatch(text); m != nil {
		text = m[1] + "T" + m[2] + ":" + m[3] + ":" + cmp.Or(m[4], "00") + text[len(m[0]):]
	}
	text = yearBeforeOffset.ReplaceAllString(text, "$1$3$2")
	var clock time.Time
	var errClock, errZone error
	if parts := timeParts.FindStringSubmatch(text); parts != nil {
		text = parts[1] + parts[5]
		clock, errClock = readClock(parts[2] + parts[3])
		if named := strings.TrimSpace(parts[4]); named != "" {
			zone, errZone = readZone(named)
		}
	}
	day, errDate := readDate(text)
	t := time.Date(day.Year(), day.Month(), day.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone)
	return withFixedZone(t), cmp.Or(errDate, errClock, errZone)
}

func readDate(text string) (time.Time, error) {
	named := weekday.FindStringSubmatch(text)
	if named != nil {
		text = text[len(named[0]):]
	}
	words := strings.FieldsFunc(ordinal.ReplaceAllString(strings.ToLower(text), "$1"), func(r rune) bool { return strings.ContainsRune(" ,-./", r) })
	text = strings.Replace(strings.Join(words, " "), "sept ", "sep ", 1)
	date, err := parseAs(text, "2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2006 Jan 2", "2006 January 2")
	if err != nil {
		if date, err = parseAs(text, "2 1 2006", "1 2 2006"); err == nil && date.Day() <= 12 && date.Day() != int(date.Month()) {
			err = errDayOrMonth
		}
	}
	if err == nil && named != nil && !strings.EqualFold(named[1], date.Format("Mon")) {
		err = errWeekday
	}
	return date, err
}

func readClock(text string) (time.Time, error) {
	text = strings.NewReplacer(" ", "", "A.M.", "AM", "P.M.", "PM", "M.", "M").Replace(strings.ToUpper(text))
	return parseAs(text, "15:04:05", "15:04", "3:04:05PM", "3:04PM", "3PM")
}

func parseAs(text string, layouts ...string) (time.Time, error) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errNoTime
}

// readZone never returns nil: beside an error, the zone is UTC.
func readZone(text string) (*time.Location, error) {
	switch strings.ToUpper(text) {
	case "Z", "UT", "UTC", "GMT", "Z[UTC]":
		return time.UTC, nil
	}
	if m := offset.FindStringSubmatch(text); m != nil {
		hours, _ := strconv.Atoi(m[1] + m[2])
		minutes, _ := strconv.Atoi(m[1] + cmp.Or(m[3], "0"))
		if hours < -12 || hours > 14 { // as far as any zone goes
			return time.UTC, errNoTime
		}
		return time.FixedZone("", hours*3600+minutes*60), nil
	}
	if zoneName.MatchString(text) {
		if zone, err := time.LoadLocation(text); err == nil {
			return zone, nil
		}
	} else if text == strings.ToUpper(text) && len(text) <= 5 && !strings.ContainsAny(text, "0123456789") {
		return time.UTC, errZoneName
	}
	return time.UTC, errNoTime
}

// withFixedZone keeps a time's offset, and drops the host's zone, which Parse gives it if the two agree.
func withFixedZone(t time.Time) time.Time {
	if _, offset := t.Zone(); offset != 0 {
		return t.In(time.FixedZone("", offset))
	}
	return t.UTC()
}
