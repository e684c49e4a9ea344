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
)

// delimited is the layout of a CSV file.
type delimited struct {
	text      *scratch
	separator rune
	padded    bool
	body      place
	columns   table
}

func (f *File) beginCSV(r io.Reader) error {
	f.Table = true
	if err := f.copyText(r); err != nil {
		return err
	}
	top, err := f.top()
	if err != nil || len(top) == 0 {
		return err
	}
	return f.readCSV(top)
}

func (f *File) readCSV(top []header) error {
	h, err := f.findHeader(top)
	if err != nil {
		return err
	}
	t := &delimited{text: f.text, separator: h.separator, padded: h.padded()}
	// A name may hold a line break, so the header is read again as a record.
	rows := t.from(h.place, false)
	rows.TrimLeadingSpace = h.separator != '\t'
	names, err := rows.Read()
	if err != nil {
		return fmt.Errorf("line %d, %q: %w", h.line.line, cut(h.text), errQuote)
	}
	t.body = rows.after(names)
	if strings.HasPrefix(h.text, `"`) && t.beginsWithRowName(len(names)) {
		names = slices.Insert(names, 0, "")
	}
	if h.separator != oneColumn {
		f.separator = h.separator
	}
	f.records = t.records
	t.columns, err = f.newTable(h.line.line, names)
	return err
}

var rowName = regexp.MustCompile(`^"\d+"`)

// beginsWithRowName knows what R's write.table makes: a quoted number before each row, with no place in the header.
func (t *delimited) beginsWithRowName(names int) bool {
	for l, err := range t.text.lines(t.body) {
		if err != nil {
			break
		}
		cells, _ := t.from(l.place, false).Read() // any fault shows when the row is read
		return rowName.MatchString(l.text) && len(cells) == names+1
	}
	return false
}

var (
	errQuote    = errors.New(`a cell that begins with " must end with one, and have each " inside it doubled`)
	paddedQuote = regexp.MustCompile(`^ +"`)
)

// cursor reads records from a place on.
type cursor struct {
	*csv.Reader
	start place
	room  *io.LimitedReader
}

func (t *delimited) from(start place, lazy bool) *cursor {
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

func (t *delimited) records(yield func(record, error) bool) {
	for at, rows := t.body, t.from(t.body, false); ; {
		var r record
		cells, err := rows.Read()
		own, isLiteral := t.literalLine(at, rows, cells, err)
		switch broken, isBroken := errors.AsType[*csv.ParseError](err); {
		case errors.Is(err, io.EOF):
			return
		case isLiteral:
			r, at, err = t.arrange(own.line, t.splitLiterally(own.text)), own.next(), nil
			rows = t.from(at, false)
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
func (t *delimited) recover(at place, rows *cursor, broken *csv.ParseError) (r record, next place, err error) {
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
		r, next, err = t.record(at, lazy, cells)
		if next.line > first+1 {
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
func (t *delimited) record(at place, rows *cursor, cells []string) (r record, next place, err error) {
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
func (t *delimited) arrange(line int, texts []string) record {
	cells := make([]cell, len(texts))
	for i, text := range texts {
		cells[i].value = text
	}
	r := t.columns.arrange(line, cells, "name the column, or put quotes around a cell that holds the separator")
	if r.line != 0 && len(cells) < len(t.columns) {
		r.fail(fmt.Errorf("%q has %d of the header's %d cells: add a %q for each empty one",
			cut(strings.Join(texts, string(t.separator))), len(cells), len(t.columns), t.separator))
	}
	return r
}
