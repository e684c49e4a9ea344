package xlsx

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// format is what a number format says of a number's meaning. The zero value is a plain number.
type format struct {
	date, clock, elapsed bool
	digits               int // of a code that is filled with zeros, such as a postcode
}

func (b *Book) readFormats(part string) error {
	if part == "" {
		return nil
	}
	type numbered struct {
		ID   int    `xml:"numFmtId,attr"`
		Code string `xml:"formatCode,attr"`
	}
	var styles struct {
		Codes []numbered `xml:"numFmts>numFmt"`
		Cells []numbered `xml:"cellXfs>xf"`
	}
	err := b.decode(part, &styles)
	own := map[int]format{}
	for _, c := range styles.Codes {
		own[c.ID] = formatOf(c.Code)
	}
	for _, c := range styles.Cells {
		f, isOwn := own[c.ID]
		if !isOwn {
			f = builtIn(c.ID)
		}
		b.formats = append(b.formats, f)
	}
	return err
}

func builtIn(id int) format {
	in := func(first, last int) bool { return id >= first && id <= last }
	return format{
		date:    in(14, 17) || id == 22 || in(27, 31) || in(34, 36) || in(50, 58), // from 27 on, those of East Asia
		clock:   in(18, 22) || in(32, 33) || in(45, 47),
		elapsed: id == 46,
	}
}

var (
	elapsedCode = regexp.MustCompile(`\[(h+|m+|s+)\]`)
	// literalCode is all in a format that stands for no part of the value.
	literalCode = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm`)
)

func formatOf(code string) format {
	code = strings.ToLower(code)
	if strings.Trim(code, "0") == "" {
		return format{digits: len(code)}
	}
	bare := literalCode.ReplaceAllString(code, "")
	clock := strings.ContainsAny(bare, "hs")
	return format{
		date:    strings.ContainsAny(bare, "yd") || !clock && strings.Contains(bare, "m"),
		clock:   clock,
		elapsed: elapsedCode.MatchString(code),
	}
}

// lastDay is that of the year 9999.
const lastDay = 2_958_465

func (f format) cell(written string, from1904 bool) Cell {
	n, err := strconv.ParseFloat(written, 64)
	switch {
	case err != nil || math.IsNaN(n) || math.IsInf(n, 0):
		return Cell{Text: written}
	case (f.date || f.clock || f.elapsed) && n >= 0 && n < lastDay+1:
		return Cell{Text: f.moment(n, from1904)}
	case strings.Trim(written, "-0123456789") != "":
		// A spreadsheet shows and compares 15 digits. The rest are the noise of its arithmetic.
		n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 15, 64), 64)
		written = strconv.FormatFloat(n, 'f', -1, 64)
	}
	if len(written) < f.digits && !strings.ContainsAny(written, "-.") {
		written = strings.Repeat("0", f.digits-len(written)) + written
	}
	return Cell{Text: written, IsNumber: true}
}

// moment writes a number of days as a date, a time or both.
func (f format) moment(days float64, from1904 bool) string {
	const day = 24 * 60 * 60 * 1000
	ms := int64(math.Round(days * day))
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if from1904 {
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	t := time.UnixMilli(epoch.UnixMilli() + ms).UTC()
	switch {
	case f.elapsed, ms < day && !f.date:
		return fmt.Sprintf("%02d:%s", ms/(day/24), t.Format("04:05.999"))
	case ms%day == 0 && !f.clock:
		return t.Format(time.DateOnly)
	}
	return t.Format("2006-01-02T15:04:05.999")
}
