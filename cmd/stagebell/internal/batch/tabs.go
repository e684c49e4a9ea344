package batch

import (
	"encoding/csv"
	"errors"
	"regexp"
	"strings"
)

// Spreadsheets quote the cells of tab-separated text as in CSV. Most programs write them as they are, so there a
// quote at the beginning of a cell is only a quote, and taking it for more would join rows.

// literalLine returns the first line of what was just read from a place, if that line is a row of its own whose
// quotes stand for themselves.
func (t *delimited) literalLine(at place, rows *cursor, cells []string, readErr error) (own line, ok bool) {
	if t.separator != '\t' {
		return own, false
	}
	var first, last int
	broken, isBroken := errors.AsType[*csv.ParseError](readErr)
	switch {
	case isBroken:
		first = rows.start.line - 1 + broken.StartLine
		last = first + min(broken.Line-broken.StartLine, 1)
	case readErr == nil:
		first, last = rows.line(0), rows.after(cells).line-1
	}
	if !isBroken && last == first {
		return own, false
	}
	// Of a cell with line breaks, the last line has too few tabs for a row, or the lines have only tabs that indent.
	isRow := func(l line) bool { return strings.Count(l.text, "\t")+1 >= len(t.columns) }
	inner, anotherRow := false, false
	for l, err := range t.text.lines(place{at.offset + int64(first-at.line), first}) {
		switch {
		case err != nil, own.line == 0 && !isRow(l):
			return own, false
		case own.line == 0:
			own = l
		case isBroken:
			return own, last == first || isRow(l)
		case l.line > last:
			return own, anotherRow
		default:
			inner = inner || strings.Contains(strings.TrimLeft(l.text, "\t"), "\t")
			anotherRow = inner && isRow(l)
		}
	}
	return own, anotherRow || isBroken
}

var wellQuoted = regexp.MustCompile(`^"(?:[^"]|"")*"$`)

// splitLiterally still unquotes a cell that would be unquoted in a line with no stray quote.
func (t *delimited) splitLiterally(text string) []string {
	cells := strings.Split(text, "\t")
	for i, text := range cells {
		if wellQuoted.MatchString(text) {
			cells[i] = strings.ReplaceAll(text[1:len(text)-1], `""`, `"`)
		} else if i < len(t.columns) && t.columns[i] != nil && t.columns[i].known {
			cells[i] = strings.TrimSpace(text)
		}
	}
	return cells
}
