package batch

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	separators = ",;\t|"
	// oneColumn separates nothing. A spreadsheet that uses semicolons leaves commas unquoted, and with
	// one column there is no telling which it uses.
	oneColumn = '\x1f'
	// topLines is how far a header is looked for under a title.
	topLines = 20
)

var separatorLine = regexp.MustCompile(`(?i)^"?sep=([^"\pL\pN])"?[,;\t ]*$`)

// header is a line, read as the names of columns.
type header struct {
	line
	separator rune
	names     []string
	known     int
}

// top returns the first lines that hold more than separators.
func (f *File) top() (top []line, err error) {
	for l, err := range f.lines() {
		if err != nil || len(top) == topLines {
			return top, err
		}
		if strings.Trim(l.text, separators+` "`) != "" {
			top = append(top, l)
		}
	}
	return top, nil
}

func newCSV(r io.Reader, separator rune, padded bool) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.FieldsPerRecord = separator, -1
	reader.TrimLeadingSpace = padded && separator != '\t' // it would take empty cells for padding
	return reader
}

// asHeader takes the separator that gives the most known names, and then the most names.
func (f *File) asHeader(l line, candidates string) header {
	best := header{line: l}
	for _, separator := range string(oneColumn) + candidates {
		reader := newCSV(strings.NewReader(l.text), separator, true)
		reader.LazyQuotes = true
		h := header{line: l, separator: separator}
		h.names, _ = reader.Read() // with lazy quotes, any line is a record
		for _, name := range h.names[:min(len(h.names), maxColumns)] {
			if f.reading.knows(strings.TrimSpace(name)) {
				h.known++
			}
		}
		if cmp.Or(h.known-best.known, len(h.names)-len(best.names)) > 0 {
			best = h
		}
	}
	return best
}

// findHeader returns a header with no line for an empty file.
func (f *File) findHeader() (header, error) {
	top, err := f.top()
	candidates := separators
	if len(top) > 0 {
		if match := separatorLine.FindStringSubmatch(top[0].text); match != nil {
			candidates, top = match[1], top[1:]
		}
	}
	if err != nil || len(top) == 0 {
		return header{}, err
	}
	h := f.asHeader(top[0], candidates)
	if err := checkText(h.text); err != nil {
		return h, fmt.Errorf("line %d: %w", h.line.line, err)
	}
	filled := slices.DeleteFunc(slices.Clone(h.names), func(name string) bool { return strings.TrimSpace(name) == "" })
	for _, l := range top[1:] {
		if below := f.asHeader(l, candidates); below.known > h.known && (h.known == 0 || len(filled) == 1) {
			return h, fmt.Errorf("line %d, %q, is not a header, and line %d looks like one: delete the lines above the header", h.line.line, cut(h.text), l.line)
		}
	}
	if h.known == 0 && len(filled) > 0 {
		return h, fmt.Errorf("line %d, %q, names no input field of %s (%s). The first line must be a header; for one input a line, give --format lines",
			h.line.line, cut(h.text), f.reading.Callee.Name, f.reading.advice(strings.TrimSpace(filled[0])))
	}
	return h, nil
}

// padded reports a header with spaces beside every separator: the rows are laid out in the same way.
func (h *header) padded() bool {
	names := strings.Split(strings.TrimRight(h.text, string(h.separator)), string(h.separator))
	for i := 1; i < len(names); i++ {
		if !strings.HasPrefix(names[i], " ") && !strings.HasSuffix(names[i-1], " ") {
			return false
		}
	}
	return len(names) > 1
}
