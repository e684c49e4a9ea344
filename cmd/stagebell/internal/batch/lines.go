package batch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/stagebell/stagebell/internal/codec"
)

// place is the beginning of a line.
type place struct {
	offset int64
	line   int
}

type line struct {
	place
	text string
}

func (l line) next() place { return place{l.offset + int64(len(l.text)) + 1, l.line + 1} }

// lines yields those that are not blank, from a place on.
func (s *scratch) lines(at place) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		in := bufio.NewScanner(s.from(at.offset))
		in.Buffer(nil, maxRowBytes+1)
		for at := at; ; {
			if !in.Scan() {
				err := in.Err()
				if errors.Is(err, bufio.ErrTooLong) {
					err = tooLong(at.line)
				}
				if err != nil {
					yield(line{}, err)
				}
				return
			}
			l := line{at, in.Text()}
			if !codec.Blank(l.text) && !yield(l, nil) {
				return
			}
			at = l.next()
		}
	}
}

// eachLine makes a record of each line.
func (f *File) eachLine(read func(text string) ([]cell, error)) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for l, err := range f.text.lines(place{line: 1}) {
			r := record{line: l.line}
			if err == nil {
				r.cells, r.fault = read(codec.Unmarked(l.text)) // files that were joined have a mark each
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

func (f *File) beginLines(r io.Reader) error {
	if err := f.copyText(r); err != nil {
		return err
	}
	if f.reading.Guessed { // a spreadsheet saves a table as .txt too
		top, err := f.top()
		if err != nil {
			return err
		}
		for i, h := range top {
			filled := h.filled()
			switch {
			case i == 0 && len(filled) == 1 && len(h.names) == 1 && h.known == 1:
				return fmt.Errorf("line %d, %q, looks like the header of a table: give --format csv, or --format lines if it is an input", h.line.line, cut(h.text))
			case i == 0 && h.known > 0 && h.separator == '\t', (i == 0 || h.separator == '\t') && h.known > 1 && 2*h.known > len(filled):
				return f.readCSV(top)
			}
		}
	}
	input, err := f.column(inputColumn)
	f.records = f.eachLine(func(text string) ([]cell, error) { return []cell{{column: input, value: text}}, nil })
	return err
}
