package expr

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

const (
	maxTimeBytes = 100
	timeCost     = 8000 // reading a time that is not in one of the two commonest forms
)

var (
	errNoTime     = errors.New("write a date such as '2030-01-31', or a time such as '2030-01-31T09:00:00Z'")
	errNoDuration = errors.New("write one such as '90s', '15m', '48h' or '7d'")
	errDayOrMonth = errors.New("its day and month could be either way round: write the year first, or the month by its name")
	errZoneName   = errors.New("an abbreviation can stand for several zones: write an offset such as +01:00, or a name such as Europe/Paris")
	errWeekday    = errors.New("that date falls on another day of the week")
)

// checkTimeLiteral reports text in timestamp() or duration() that could never be read.
func (c *compiler) checkTimeLiteral(function string, arg ast.Expr) {
	text, isText := textOf(arg)
	var err error
	switch {
	case isText && function == overloads.TypeConvertTimestamp:
		_, err = readTime(text)
	case isText && function == overloads.TypeConvertDuration:
		_, err = readDuration(text)
	}
	if err != nil {
		c.reportAt(arg, "this is no %s: %v", function, err)
	}
}

func toDuration(ev *evaluation, args []ref.Val) ref.Val {
	text, isText := args[0].(types.String)
	if !isText {
		return nil
	}
	ev.spend(callCost + len(text)*runeCost)
	d, err := readDuration(string(text))
	if err != nil {
		return ev.fail("duration() cannot read %s: %v", ev.show(text), err)
	}
	return types.Duration{Duration: d}
}

func readDuration(text string) (time.Duration, error) {
	if len(text) > maxTimeBytes {
		return 0, errNoDuration
	}
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	var d schemas.Duration
	text, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	if d.UnmarshalText([]byte(text)) != nil {
		return 0, errNoDuration
	}
	if negative {
		d = -d
	}
	return time.Duration(d), nil
}

func toTimestamp(ev *evaluation, args []ref.Val) ref.Val {
	switch v := args[0].(type) {
	case types.Double: // seconds since 1970, of which a double holds microseconds
		seconds := math.Floor(float64(v))
		t, isTime := narrowed(types.Double(seconds)).ConvertToType(types.TimestampType).(types.Timestamp)
		if !isTime {
			return ev.fail("timestamp(): %s is out of range for seconds since 1970", ev.show(v))
		}
		return types.Timestamp{Time: t.Time.Add(time.Duration(math.Round((float64(v)-seconds)*1e6)) * time.Microsecond)}
	case types.String:
		ev.spend(2 * callCost)
		t, err := readStandardTime(string(v))
		if err != nil {
			ev.spend(timeCost)
			if strings.Contains(codec.Cut(string(v), maxTimeBytes), "/") {
				ev.spend(zoneCost)
			}
			t, err = readTime(string(v))
		}
		if err != nil {
			return ev.fail("timestamp() cannot read %s: %v", ev.show(v), err)
		}
		return types.Timestamp{Time: t}
	}
	return nil
}

func readStandardTime(text string) (time.Time, error) {
	if len(text) > maxTimeBytes {
		return time.Time{}, errNoTime
	}
	if len(text) == len(time.DateOnly) {
		return time.Parse(time.DateOnly, text)
	}
	t, err := time.Parse(time.RFC3339, text)
	return withFixedZone(t), err
}

// withFixedZone keeps a time's offset, and drops the host's zone, which Parse gives it if the two agree.
func withFixedZone(t time.Time) time.Time {
	if _, offset := t.Zone(); offset != 0 {
		return t.In(time.FixedZone("", offset))
	}
	return t.UTC()
}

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

// readTime reads the ways of writing a date, or a date and a time, that have only one meaning. Without a
// zone it is in UTC.
func readTime(text string) (time.Time, error) {
	if len(text) > maxTimeBytes {
		return time.Time{}, errNoTime
	}
	text = strings.Join(strings.Fields(text), " ")
	if m := compact.FindStringSubmatch(text); m != nil {
		text = m[1] + "T" + m[2] + ":" + m[3] + ":" + cmp.Or(m[4], "00") + text[len(m[0]):]
	}
	text = yearBeforeOffset.ReplaceAllString(text, "$1$3$2")
	parts := timeParts.FindStringSubmatch(text)
	if parts == nil {
		return readDate(text)
	}
	day, errDate := readDate(parts[1] + parts[5])
	clock, errClock := readClock(parts[2] + parts[3])
	zone, errZone := readZone(strings.TrimSpace(parts[4]))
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

// readZone returns UTC with its error.
func readZone(text string) (*time.Location, error) {
	switch strings.ToUpper(text) {
	case "", "Z", "UT", "UTC", "GMT", "Z[UTC]":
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
