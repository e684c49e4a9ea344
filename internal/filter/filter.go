// Package filter reads a [schemas.Filter] from a URL's query, for the HTTP API and the web page.
package filter

import (
	"cmp"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/moment"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// Param is one parameter of a query.
type Param struct {
	Name, Description string
	// Type is that of JSON Schema. An array is of strings, and is given by repeating the parameter.
	Type string

	set func(text string) error
}

// Params returns all that [Read] knows.
func Params() []Param { return params(new(schemas.Filter)) }

// Read passes over other parameters. A time with no zone is UTC.
func Read(query url.Values) (schemas.Filter, error) {
	f := schemas.Filter{Where: map[string]string{}}
	for _, p := range params(&f) {
		if len(query[p.Name]) > 1 && p.Type != "array" {
			return f, invalid("the parameter %s is given twice", p.Name)
		}
		for _, text := range query[p.Name] {
			if err := p.set(text); err != nil {
				return f, err
			}
		}
	}
	return f, nil
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(schemas.CodeInvalid, format, args...)
}

// unescapedZone finds a time whose zone began with a plus, which a query reads as a space.
var unescapedZone = regexp.MustCompile(`(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$`)

func params(f *schemas.Filter) []Param {
	text := func(name string, to *string, which string) Param {
		return Param{name, "Only runs " + which + ".", "string", func(text string) error {
			if *to = text; text == "" {
				return invalid("%s is empty, which would pick every run", name)
			}
			return nil
		}}
	}
	when := func(name string, to *schemas.Time, which string) Param {
		return Param{name, "Only runs started " + which + ": 2h or 7d ago, a date, or a time. With no zone it is UTC.", "string", func(text string) error {
			t, err := moment.Read(name, cmp.Or(unescapedZone.ReplaceAllString(text, "$1+$2"), " "), time.Now().UTC())
			if *to = max(schemas.TimeOf(t), 1); err != nil { // 0 would be no bound
				return invalid("%v", err)
			}
			return nil
		}}
	}
	flag := func(name string, to *bool, which string) Param {
		return Param{name, "If true, only runs " + which + ".", "boolean", func(text string) (err error) {
			if *to, err = strconv.ParseBool(cmp.Or(text, "true")); err != nil {
				return invalid("%s is %q: give true or false", name, codec.Cut(text, 40))
			}
			return nil
		}}
	}
	where := Param{"where", "Only runs whose indexed field now has a value, as FIELD=VALUE.", "array", func(text string) error {
		field, value, paired := strings.Cut(text, "=")
		if earlier, twice := f.Where[field]; !paired || twice && earlier != value {
			return invalid("where is %q: give FIELD=VALUE, with one value for each field", codec.Cut(text, 80))
		}
		f.Where[field] = value
		return nil
	}}
	return []Param{
		text("machine", &f.Machine, "of this machine"),
		text("status", (*string)(&f.Status), "with this status"),
		text("state", &f.State, "that are, or have ended, in this state"),
		text("thread", &f.Thread, "of this thread"),
		when("since", &f.Since, "at or after this"), when("until", &f.Until, "before this"), where,
		text("error", &f.Error, "with this text in their error"),
		text("search", &f.Search, "with this text in their id, or in the first 256 bytes of their input"),
		flag("asking", &f.Asking, "that a person may answer now"),
		flag("uncompensated", &f.Uncompensated, "with an undo that has failed, or was left"),
		flag("held", &f.Held, "that have failed, and are held"),
		flag("roots", &f.Roots, "that have no parent"),
	}
}
