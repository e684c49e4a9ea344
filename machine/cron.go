package machine

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// As in cron, a day and a weekday that are both given mean either. The fifth Monday of a February can be
// forty years away.
var cronParser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
	cron.Descriptor | cron.DowOrDom | cron.Extended).WithMaxSearchYears(40)

func (u *unit) cronLine(at *string) *cron.SpecSchedule {
	fields, err := ownDialect(strings.Fields(*at))
	var line *cron.SpecSchedule
	if err == nil {
		line, err = parseCron(strings.Join(fields, " "))
	}
	if err != nil && u.stored { // it may be older than the rule that it breaks
		line, err = parseCron(*at)
	}
	u.check(at, err)
	return line
}

func parseCron(text string) (*cron.SpecSchedule, error) {
	if strings.Contains(text, "TZ=") {
		return nil, errors.New("give the zone as timezone, and not within cron")
	}
	parsed, err := cronParser.Parse(text)
	if err != nil {
		return nil, fmt.Errorf(`this is no cron schedule (%w): write minute, hour, day, month and weekday, such as "30 6 * * MON-FRI"`, err)
	}
	line, byClock := parsed.(*cron.SpecSchedule)
	if !byClock || line.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("no such day ever comes")
	}
	return line, nil
}

var (
	weekdayNumber = regexp.MustCompile(`(^|[-,])\d+`)
	lastWeekday   = regexp.MustCompile(`(?i)(\d|[a-z]{3})L\b`)
)

// ownDialect rewrites the fields of a line from Quartz or AWS, which give themselves away by a ? for the day or
// the weekday. Both may end with a year, and count Sunday as 1. AWS has no seconds.
func ownDialect(fields []string) ([]string, error) {
	aws := len(fields) == 6 && (fields[2] == "?" || fields[4] == "?")
	if aws || len(fields) == 7 && slices.Contains(fields, "?") {
		if year := fields[len(fields)-1]; year != "*" {
			return nil, fmt.Errorf("by the place of its ?, this line ends with a year, and a schedule is for every year: write * for %q", year)
		}
		fields = fields[:len(fields)-1]
	}
	if len(fields) != 5 && len(fields) != 6 {
		return fields, nil
	}
	day, weekday := len(fields)-3, len(fields)-1
	for i, field := range fields {
		if strings.Contains(field, "?") && i != day && i != weekday {
			return nil, errors.New("a ? can stand only for the day or the weekday: write *")
		}
	}
	if aws {
		fields[weekday] = weekdayNumber.ReplaceAllStringFunc(fields[weekday], nameFromOne)
	} else if len(fields) == 6 && fields[day] == "?" && weekdayNumber.MatchString(fields[weekday]) {
		return nil, errors.New("in lines with a ?, some programs count Sunday as 0 and others as 1: write the weekday by its name, such as MON")
	}
	fields[weekday] = lastWeekday.ReplaceAllString(fields[weekday], "$1#L")
	return fields, nil
}

// nameFromOne names a match of weekdayNumber, where Sunday is 1.
func nameFromOne(match string) string {
	digits := strings.TrimLeft(match, "-,")
	n, _ := strconv.Atoi(digits)
	if n < 1 || n > 7 {
		return match + " is no weekday" // which no line parses with
	}
	return strings.TrimSuffix(match, digits) + time.Weekday(n - 1).String()[:3]
}
