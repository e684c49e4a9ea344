package batch

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// notations has, for each decimal mark, a number's sign, whole part, fraction and exponent.
var notations = map[string]*regexp.Regexp{".": notation(`\.`, `,`), ",": notation(`,`, `\.`)}

func notation(decimal, group string) *regexp.Regexp {
	return regexp.MustCompile(`^([-+−]?)(\d*|[1-9]\d{0,2}(?:[` + group + `'’ \x{a0}\x{202f}]\d{3})+)(?:` + decimal + `(\d+))?([eE][-+]?\d+)?$`)
}

var nonDigits = regexp.MustCompile(`\D`)

// respell returns a number as JSON has it, or "" if it is none with that decimal mark.
func respell(text, decimal string) string {
	parts := notations[decimal].FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return ""
	}
	number := strings.TrimLeft(nonDigits.ReplaceAllString(parts[2], ""), "0")
	if number == "" {
		number = "0"
	}
	if parts[1] != "" && parts[1] != "+" {
		number = "-" + number
	}
	if parts[3] != "" {
		number += "." + parts[3]
	}
	return number + parts[4]
}

// readNumber reads a number as people and spreadsheets write it. With no decimal mark given, it takes a
// point for one, unless that could as well set off thousands, and takes no comma at all.
func readNumber(field *schemas.Field, text, decimal string) (any, error) {
	text = strings.TrimSpace(text)
	point, comma := respell(text, "."), respell(text, ",")
	number := point
	if decimal == "," {
		number = comma
	}
	doubt := func(format string, args ...any) (any, error) {
		return nil, fmt.Errorf("field %s: %q %s", field.Name, cut(text), fmt.Sprintf(format, args...))
	}
	switch {
	case point == "" && comma == "":
		return field.Read(text)
	case decimal == "" && point != "" && comma != "" && point != comma:
		return doubt("could be %s or %s: give --decimal point for the first, or --decimal comma for the second", point, comma)
	case decimal == "" && point == "":
		return doubt("is not a number with a decimal point: give --decimal comma if it is %s", comma)
	case decimal == "" && strings.Contains(text, ","):
		return doubt("has a comma: give --decimal point if it is %s", point)
	case number == "":
		return doubt("does not have the decimal mark %q: write it with that, or change --decimal", decimal)
	case field.Type == schemas.TypeInt && strings.Contains(number, ".") && strings.Contains(number, "E+"):
		return doubt("is how a spreadsheet rounds a long number: format the column to show every digit, and save it again")
	}
	value, err := field.Read(number)
	if err != nil && number != text {
		err = fmt.Errorf("%w (written %q)", err, cut(text))
	}
	return value, err
}
