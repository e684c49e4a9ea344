package batch

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/schemas"
)

// numeral is the two readings of a text, each spelt as in JSON: with a decimal point, and with a decimal comma. So 1,234
// is {"1234", "1.234"}. A reading that does not fit the text is "".
type numeral struct{ point, comma string }

// A notation has a number's sign, whole part, fraction and exponent.
var withPoint, withComma = notation(`\.`, thousands(`,`)+`|`+lakhs), notation(`,`, thousands(`\.`))

// lakhs is how India sets digits off: 12,34,567.
const lakhs = `[1-9]\d?(?:,\d\d)+,\d{3}`

func thousands(mark string) string { return `[1-9]\d{0,2}(?:[` + mark + `'’ \x{a0}\x{202f}]\d{3})+` }

func notation(decimal, grouped string) *regexp.Regexp {
	return regexp.MustCompile(`^([-+−]?)(\d*|` + grouped + `)(?:` + decimal + `(\d+))?([eE][-+]?\d+)?$`)
}

const digits = "0123456789"

func readings(text string) numeral {
	text = strings.TrimSpace(text)
	switch {
	case text == "", strings.Trim(text, digits+"-+−.,'’ \u00a0\u202feE") != "":
		return numeral{}
	case strings.Trim(text, digits) == "":
		whole := cmp.Or(strings.TrimLeft(text, "0"), "0")
		return numeral{whole, whole}
	}
	return numeral{respell(text, withPoint), respell(text, withComma)}
}

// amount is a cell's text without the sign of a currency.
func amount(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.Is(unicode.Sc, c) {
			return -1
		}
		return c
	}, text)
}

func respell(text string, notation *regexp.Regexp) string {
	parts := notation.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return ""
	}
	whole := strings.Map(func(c rune) rune {
		if c < '0' || c > '9' {
			return -1
		}
		return c
	}, parts[2])
	if whole != parts[2] && parts[4] != "" { // nobody sets off thousands before an exponent
		return ""
	}
	number := cmp.Or(strings.TrimLeft(whole, "0"), "0")
	if parts[1] != "" && parts[1] != "+" {
		number = "-" + number
	}
	if parts[3] != "" {
		number += "." + parts[3]
	}
	return number + parts[4]
}

func isNumeric(field *schemas.Field) bool {
	return field.Type == schemas.TypeInt || field.Type == schemas.TypeNumber
}

func (c *column) isNumeric() bool { return c != nil && c.field != nil && isNumeric(&c.field.Field) }

// see notes what a cell tells of its column.
func (c *column) see(cell cell) {
	c.filled = true
	if text, isText := cell.value.(string); isText && !cell.isNumber {
		n := readings(amount(text))
		c.points = c.points || n.point != "" && n.comma == ""
		c.commas = c.commas || n.comma != "" && n.point == ""
	}
}

// number returns the reading of a cell that its own text, the given mark or the rest of its column allows, or else "".
func (r *Reading) number(c cell, n numeral) string {
	switch {
	case c.isNumber, r.Decimal == ".":
		return n.point
	case r.Decimal == ",":
		return n.comma
	case n.point == "", n.comma == "", n.point == n.comma:
		return cmp.Or(n.point, n.comma)
	case c.column.points && !c.column.commas:
		return n.point
	case c.column.commas && !c.column.points:
		return n.comma
	case c.column.wholeWith == "." && isFraction(n.comma):
		return n.point
	case c.column.wholeWith == "," && isFraction(n.point):
		return n.comma
	}
	return ""
}

func isFraction(number string) bool {
	_, fraction, _ := strings.Cut(number, ".")
	return strings.Trim(fraction, "0") != ""
}

// settleInts lets 1,200 be an int if the rest of the file agrees. The type alone would not do: 3.125 under an int
// may be a mistake, and must not become 3125.
func (f *File) settleInts() {
	points, commas := false, false
	for _, c := range f.columns {
		if c.isNumeric() {
			points, commas = points || c.points, commas || c.commas
		}
	}
	if !points && !commas {
		points, commas = f.separator == ',', f.separator == ';'
	}
	if points && !commas {
		f.decimal = "."
	} else if commas && !points {
		f.decimal = ","
	}
	for _, c := range f.columns {
		if c.isNumeric() && c.field.Type == schemas.TypeInt {
			c.wholeWith = f.decimal
		}
	}
}

// readNumber reads a number as people and spreadsheets write it.
func (r *Reading) readNumber(c cell) (any, error) {
	field, text := &c.column.field.Field, strings.TrimSpace(c.value.(string))
	n := readings(text)
	number := r.number(c, n)
	refuse := func(format string, args ...any) (any, error) {
		return nil, fmt.Errorf("field %s: %q %s", field.Name, cut(text), fmt.Sprintf(format, args...))
	}
	switch {
	case n == numeral{}:
		return fieldtype.Read(*field, text)
	case number == "" && r.Decimal == "":
		return refuse("could be %s or %s: give --decimal point for the first, or --decimal comma for the second", n.point, n.comma)
	case number == "":
		return refuse("does not have the decimal mark %q: write it with that, or change --decimal", r.Decimal)
	case field.Type == schemas.TypeInt && strings.Contains(number, ".") && strings.Contains(number, "E+"):
		return refuse("is how a spreadsheet rounds a long number: format the column to show every digit, and save it again")
	}
	value, err := fieldtype.Read(*field, number)
	if err != nil && number != text {
		err = fmt.Errorf("%w (written %q)", err, cut(text))
	}
	return value, err
}
