package batch

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// table is the layout of a CSV file.
type table struct {
	text      *scratch
	separator rune
	padded    bool
	body      place
	columns   []*column // by position, up to the last with a name; nil for one with none
}

func (f *File) beginCSV() error {
	h, err := f.findHeader()
	if f.records = func(func(record, error) bool) {}; err != nil || h.names == nil {
		return err
	}
	t := &table{text: f.text, separator: h.separator, padded: h.padded()}
	// A name may hold a line break, so the header is read again as a record.
	rows := t.from(h.place, false)
	rows.TrimLeadingSpace = h.separator != '\t'
	names, err := rows.Read()
	if err != nil {
		return fmt.Errorf("line %d, %q: %w", h.line.line, cut(h.text), errQuote)
	}
	t.body = rows.after(names)
	if err := t.name(f, names); err != nil {
		return fmt.Errorf("line %d: %w", h.line.line, err)
	}
	if f.records = t.records; h.separator != oneColumn {
		f.separator = h.separator
	}
	return nil
}

func (t *table) name(f *File, names []string) error {
	for i, name := range names {
		if strings.TrimSpace(name) == "" {
			continue
		}
		had := len(f.columns)
		c, err := f.column(name)
		if err != nil {
			return fmt.Errorf("column %w", err)
		}
		if len(f.columns) == had {
			return fmt.Errorf("columns %q and %q have one name: rename or delete one", cut(c.name), cut(name))
		}
		t.columns = append(append(t.columns, make([]*column, i-len(t.columns))...), c)
	}
	return nil
}

var (
	errQuote    = errors.New(`a cell that begins with " must end with one, and have each " inside it doubled`)
	paddedQuote = regexp.MustCompile(`^ +"`)
	totalLabel  = regexp.MustCompile(`(?i)^(?:(?:grand |sub-?)?totals?|sum):?$`)
)

// cursor reads records from a place on.
type cursor struct {
	*csv.Reader
	start place
	room  *io.LimitedReader
}

func (t *table) from(start place, lazy bool) *cursor {
	c := &cursor{start: start, room: &io.LimitedReader{R: t.text.from(start.offset)}}
	c.Reader = newCSV(c.room, t.separator, t.padded)
	c.LazyQuotes = lazy
	return c
}

// Read keeps a quote that is never closed from drawing the whole file into memory.
func (c *cursor) Read() ([]string, error) {
	c.room.N = 2 * maxRowBytes
	return c.Reader.Read()
}

// line is that of a cell in the record just read.
func (c *cursor) line(cell int) int {
	line, _ := c.FieldPos(cell)
	return c.start.line - 1 + line
}

// after is where the record just read ends.
func (c *cursor) after(cells []string) place {
	last := len(cells) - 1
	return place{c.start.offset + c.InputOffset(), c.line(last) + strings.Count(cells[last], "\n") + 1}
}

func (t *table) records(yield func(record, error) bool) {
	for at, rows := t.body, t.from(t.body, false); ; {
		var r record
		cells, err := rows.Read()
		switch broken, isBroken := errors.AsType[*csv.ParseError](err); {
		case errors.Is(err, io.EOF):
			return
		case isBroken:
			r, at, err = t.recover(at, rows, broken)
			rows = t.from(at, false)
		case err == nil:
			r, at, err = t.record(at, rows, cells)
		}
		if (err != nil || r.line != 0) && !yield(r, err) {
			return
		}
	}
}

// recover reads a row with a stray quote, which begins at a place or after blank lines there, and
// returns where the next row begins. If that cannot be told, it fails: part of a cell must not be run as a row.
func (t *table) recover(at place, rows *cursor, broken *csv.ParseError) (r record, next place, err error) {
	first := rows.start.line - 1 + broken.StartLine
	at = place{at.offset + int64(first-at.line), first}
	text := bufio.NewReader(t.text.from(at.offset))
	opening, err := text.ReadString('\n')
	closing := opening
	for i := broken.StartLine; i < broken.Line && err == nil; i++ {
		closing, err = text.ReadString('\n')
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return r, next, err
	}
	own := line{at, strings.TrimSuffix(opening, "\n")}
	r = record{line: first, fault: fmt.Errorf("%q: %w", cut(own.text), errQuote)}
	if errors.Is(broken, csv.ErrBareQuote) { // such as 5" of rain, which can only mean itself
		lazy := t.from(at, true)
		cells, err := lazy.Read()
		if err != nil {
			return r, next, err
		}
		spaced := slices.IndexFunc(cells, paddedQuote.MatchString)
		if r, next, err = t.record(at, lazy, cells); next.line > first+1 {
			r.fault = fmt.Errorf(`the row, which goes on to line %d, has a " in a cell that is not quoted: quote the cell, and double the "`, next.line-1)
		} else if spaced >= 0 {
			r.fault = fmt.Errorf(`%q has a space before its quote: delete the space`, cut(cells[spaced]))
		}
		return r, next, err
	}
	before := strings.TrimRight(closing[:min(broken.Column-1, len(closing))], " ")
	neverClosed := broken.Column >= len(closing) || before == "" || strings.HasSuffix(before, string(t.separator))
	if broken.Line > broken.StartLine && !neverClosed {
		return r, next, fmt.Errorf("line %d, %q, opens a quote that goes wrong on line %d, so where the row ends is unclear: %w",
			first, cut(own.text), first+broken.Line-broken.StartLine, errQuote)
	}
	return r, own.next(), nil
}

// record takes the cells that were just read from a place, and drops the spaces around those that a
// run gets, unless they are quoted.
func (t *table) record(at place, rows *cursor, cells []string) (r record, next place, err error) {
	next = rows.after(cells)
	var written []string
	for i, text := range cells[:min(len(cells), len(t.columns))] {
		bare := strings.TrimSpace(text)
		if bare == text || t.columns[i] == nil || !t.columns[i].known && !t.padded {
			continue
		}
		if written == nil {
			raw, err := io.ReadAll(io.LimitReader(t.text.from(at.offset), next.offset-at.offset))
			if err != nil {
				return r, next, err
			}
			written = strings.Split(string(raw), "\n")
		}
		if _, column := rows.FieldPos(i); !strings.HasPrefix(written[rows.line(i)-at.line][column-1:], `"`) {
			cells[i] = bare
		}
	}
	return t.arrange(rows.line(0), cells), next, nil
}

// arrange returns a record with no line for an empty row.
func (t *table) arrange(line int, cells []string) record {
	r := record{line: line}
	fail := func(err error) {
		if r.fault == nil {
			r.fault = err
		}
	}
	filled, repeated := 0, 0
	for i, text := range cells {
		fail(checkText(text))
		bare := strings.TrimSpace(text)
		if bare != "" {
			filled++
		}
		if i < len(t.columns) && t.columns[i] != nil {
			r.cells = append(r.cells, cell{t.columns[i], text})
			if bare == t.columns[i].name {
				repeated++
			}
		} else if bare != "" {
			fail(fmt.Errorf("%q is in column %d, which has no name: name the column, or put quotes around a cell that holds %q", cut(text), i+1, t.separator))
		}
	}
	switch {
	case filled == 0:
		return record{}
	case len(cells) < len(t.columns):
		fail(fmt.Errorf("%q has %d of the header's %d cells: add a %q for each empty one",
			cut(strings.Join(cells, string(t.separator))), len(cells), len(t.columns), t.separator))
	case repeated > 1 && repeated == filled:
		fail(errors.New("the row repeats the header: delete it"))
	}
	return r
}

// checkLast refuses a last row that has nothing but a word such as Total, and numbers.
func checkLast(cells []cell) error {
	var filled []string
	for _, c := range cells {
		if text := strings.TrimSpace(schemas.Text(c.value)); text != "" {
			filled = append(filled, text)
		}
	}
	isWords := func(text string) bool { return respell(text, ".")+respell(text, ",") == "" }
	if len(filled) < 2 || !totalLabel.MatchString(filled[0]) || slices.ContainsFunc(filled[1:], isWords) {
		return nil
	}
	return fmt.Errorf("%q looks like the sum of the other rows: delete the row, or move it up if it is to be run", filled[0])
}
