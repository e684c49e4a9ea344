package batch

import (
	"cmp"
	"encoding/csv"
	"io"
	"regexp"
	"strings"
)

const (
	separators = ",;\t|"
	// oneColumn separates nothing. A spreadsheet that uses semicolons leaves commas unquoted, and with
	// one column there is no telling which it uses.
	oneColumn = '\x1f'
)

var separatorLine = regexp.MustCompile(`(?i)^"?sep=([^"\pL\pN])"?[,;\t ]*$`)

// top returns the first lines that hold more than separators, each read as a header.
func (f *File) top() (top []header, err error) {
	candidates := separators
	for l, err := range f.text.lines(place{line: 1}) {
		if err != nil || len(top) == topLines {
			return top, err
		}
		if match := separatorLine.FindStringSubmatch(l.text); match != nil && top == nil {
			candidates = match[1]
		} else if strings.Trim(l.text, separators+` "`) != "" {
			top = append(top, f.reading.split(l, candidates))
		}
		if l.offset > topBytes && top != nil {
			break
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

// split takes the separator that gives the most known names, and then the most names.
func (r *Reading) split(l line, candidates string) header {
	best := header{line: l}
	for _, separator := range string(oneColumn) + candidates {
		if separator != oneColumn && !strings.ContainsRune(l.text, separator) {
			continue
		}
		reader := newCSV(strings.NewReader(l.text), separator, true)
		reader.LazyQuotes = true
		names, _ := reader.Read() // with lazy quotes, any line is a record
		h := r.asHeader(l, separator, names)
		if cmp.Or(h.known-best.known, len(h.names)-len(best.names)) > 0 {
			best = h
		}
	}
	return best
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
