package batch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
)

// A header is looked for in the first topLines that are not empty, and as far as topBytes into a text.
const (
	topLines = 50
	topBytes = 1 << 20
)

// header is a line or a sheet's row, read as the names of columns.
type header struct {
	line
	separator rune // of a line
	names     []string
	known     int
}

func (r *Reading) asHeader(l line, separator rune, names []string) header {
	h := header{line: l, separator: separator, names: names}
	for _, name := range names[:min(len(names), maxColumns)] {
		if r.knows(strings.TrimSpace(name)) {
			h.known++
		}
	}
	return h
}

func (h header) filled() []string {
	return slices.DeleteFunc(slices.Clone(h.names), func(name string) bool { return codec.Blank(name) })
}

// findHeader picks the header among the top lines, of which there is at least one. Those above it are its title.
func (f *File) findHeader(top []header) (header, error) {
	at := 0
	for i, h := range top {
		best := top[at]
		if h.known > best.known && (best.known == 0 || len(best.filled()) == 1 || h.known == len(h.filled())) {
			at = i
		}
	}
	h := top[at]
	if h.known == 0 {
		return h, fmt.Errorf("line %d, %q, names no input field of %s (%s), and no line near it does. A table needs a header%s",
			h.line.line, cut(h.text), f.reading.Callee.Name, f.reading.advice(strings.TrimSpace(append(h.filled(), "")[0])),
			map[Format]string{CSV: "; for one input a line, give --format lines"}[f.reading.Format])
	}
	if at == 0 {
		return h, nil
	}
	// A file that was sorted whole has rows above its header, and they must not be lost as a title.
	for i := at - 1; i >= 0 && top[i].line.line+1 == top[i+1].line.line; i-- {
		if f.reading.couldBeRow(top[i], h, i == 0) {
			return h, fmt.Errorf("line %d, %q, could be a row, but the header is on line %d: move it below the header, or put an empty line under it if it is a title",
				top[i].line.line, cut(top[i].text), h.line.line)
		}
	}
	f.note("the header is on line %d; what is above it is passed over", h.line.line)
	return h, nil
}

// couldBeRow tells a row from a title, a comment, or a detail such as "Exported:,2026-03-01".
func (r *Reading) couldBeRow(above, h header, isFirst bool) bool {
	filled := above.filled()
	switch {
	case len(filled) == 0, strings.HasPrefix(filled[0], "#"), strings.HasSuffix(strings.TrimSpace(filled[0]), ":"):
		return false
	case len(h.filled()) == 1:
		return !isFirst
	case len(filled) == 1, len(above.names) != len(h.names) && r.Format != Workbook:
		return false
	}
	for i, text := range above.names[:min(len(above.names), len(h.names))] {
		fields := r.matches(strings.TrimSpace(h.names[i]), true)
		if len(fields) == 1 && isNumeric(&fields[0].Field) && !codec.Blank(text) && readings(text) == (numeral{}) {
			return false
		}
	}
	return true
}
