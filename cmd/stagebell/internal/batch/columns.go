package batch

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
)

// The columns that every machine takes.
const (
	inputColumn  = "input"
	threadColumn = "thread"
	keyColumn    = "id" // the user's own name for a row: it is always carried
)

// column is a column of a table, or a key of JSON.
type column struct {
	name  string // as it was first written
	index int
	// key is the same for every spelling of the name.
	key   string
	field *compiled.Field
	known bool

	// What the whole column tells.
	filled         bool
	points, commas bool   // some number can have only that decimal mark
	wholeWith      string // for an int: the decimal mark that the rest of the file suggests
}

// isIndex is true of the unnamed first column of a table. It is carried, and no part of a run's id.
func (c *column) isIndex() bool { return c.name == "" && c.known }

func (c *column) isInput() bool  { return fold(c.key) == inputColumn }
func (c *column) isThread() bool { return c.key == threadColumn && c.field == nil }

// fold makes "Order ID", "order_id" and "orderId" one name.
func fold(name string) string {
	return strings.Map(func(c rune) rune {
		if c == '_' || c == '-' || unicode.IsSpace(c) || unicode.Is(unicode.Cf, c) {
			return -1
		}
		return unicode.ToLower(c)
	}, name)
}

func (r *Reading) fields() []*compiled.Field {
	if r.Callee.Machine == nil {
		return nil
	}
	return r.Callee.Machine.Fields
}

// matches returns the field with exactly this name, or else those with another spelling of it.
func (r *Reading) matches(name string, input bool) (fields []*compiled.Field) {
	for _, field := range r.fields() {
		if field.Input == input && field.Name == name {
			return []*compiled.Field{field}
		}
		if field.Input == input && fold(field.Name) == fold(name) {
			fields = append(fields, field)
		}
	}
	return fields
}

func (r *Reading) knows(name string) bool {
	return slices.Contains([]string{inputColumn, threadColumn, keyColumn}, fold(name)) || r.matches(name, true) != nil
}

// column finds or adds the column for a name.
func (f *File) column(name string) (*column, error) {
	if c := f.spelled[name]; c != nil {
		return c, nil
	}
	c, err := f.newSpelling(strings.TrimSpace(name))
	if err == nil && len(f.spelled) < maxColumns {
		f.spelled[name] = c
	}
	return c, err
}

// renamedIndex is what pandas and readr call an unnamed first column once they have read it.
var renamedIndex = regexp.MustCompile(`^(Unnamed: 0(\.\d+)*|\.\.\.1)$`)

func (f *File) indexColumn() *column {
	c := &column{index: len(f.columns), known: true}
	f.columns = append(f.columns, c)
	return c
}

func (f *File) newSpelling(name string) (*column, error) {
	c := &column{name: name, index: len(f.columns), key: fold(name), known: f.reading.knows(name)}
	switch fields := f.reading.matches(name, true); {
	case len(fields) > 1:
		return nil, fmt.Errorf("%q could be field %s or %s: spell it as one of them", cut(name), fields[0].Name, fields[1].Name)
	case len(fields) == 1:
		c.field, c.key = fields[0], fields[0].Name
	case !c.known && !f.reading.Carry && !renamedIndex.MatchString(name):
		return nil, f.reading.unknown(name)
	case !c.known:
		c.key = name
	}
	if had := f.named[c.key]; had != nil {
		return had, nil
	}
	if len(f.columns) == maxColumns {
		return nil, fmt.Errorf("%q is past the limit of %d columns", cut(name), maxColumns)
	}
	f.columns, f.named[c.key] = append(f.columns, c), c
	return c, nil
}

type unknownError struct{ error }

func (r *Reading) unknown(name string) error {
	return unknownError{fmt.Errorf("%q is no input field of %s (%s). Rename it, or give --carry to copy such columns to the results",
		cut(name), r.Callee.Name, r.advice(name))}
}

func (r *Reading) advice(name string) string {
	names := []string{inputColumn, threadColumn}
	for _, field := range r.fields() {
		if field.Input {
			names = append(names, field.Name)
		}
	}
	if others := r.matches(name, false); others != nil {
		return "field " + others[0].Name + " is not declared with input: true"
	}
	if nearest := expr.Nearest(name, names); nearest != "" {
		return "did you mean " + nearest + "?"
	}
	return "it takes " + strings.Join(names, ", ")
}

// checkUsed refuses a header that would start every run with nothing.
func (f *File) checkUsed() error {
	if len(f.columns) == 0 || slices.ContainsFunc(f.columns, func(c *column) bool { return c.field != nil || c.isInput() }) {
		return nil
	}
	return fmt.Errorf("no column is named input, or after an input field of %s: rename one, such as %q", f.reading.Callee.Name, cut(f.columns[len(f.columns)-1].name))
}

// carried lists the columns that no run sees, but for id.
func (f *File) carried() (names []string) {
	for _, c := range f.columns {
		if c.isIndex() {
			names = append(names, "the unnamed first column")
		} else if !c.known {
			names = append(names, c.name)
		}
	}
	return names
}
