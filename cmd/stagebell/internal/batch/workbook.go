package batch

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/cmd/stagebell/internal/batch/xlsx"
	"github.com/stagebell/stagebell/internal/codec"
)

// sheet is a workbook's sheet, unpacked once.
type sheet struct {
	spool  *scratch
	merges map[[2]int]int // the last row of a merged cell, by its first row and its column
	table  table
	body   int // the number of the first row below the header
}

func (f *File) beginWorkbook(r io.Reader) error {
	packed, err := newScratch()
	if err != nil {
		return err
	}
	defer packed.discard()
	size, err := io.Copy(packed, io.LimitReader(r, xlsx.MaxBytes+1))
	if err != nil {
		return err
	}
	if size > xlsx.MaxBytes {
		return errLargeSheet
	}
	book, err := xlsx.Open(packed, size)
	if err != nil {
		return err
	}
	chosen, err := book.Sheet(f.reading.Sheet)
	if err != nil {
		return err
	}
	f.Table, f.Marked = true, true
	err = f.readSheet(chosen)
	if len(book.Sheets) == 1 || f.reading.Sheet != "" {
		return err
	}
	choice := fmt.Sprintf("the first sheet, %q, is read; --sheet names another of %s", chosen.Name, codec.Cut(fmt.Sprintf("%q", book.Sheets), 500))
	if err != nil {
		return fmt.Errorf("%w (%s)", err, choice)
	}
	f.note("%s", choice)
	return nil
}

var errLargeSheet = fmt.Errorf("the sheet is larger than the limit of %d MiB: save it as CSV", xlsx.MaxBytes>>20)

func (f *File) readSheet(from *xlsx.Sheet) error {
	s, err := spoolSheet(from, f.text)
	if err != nil {
		return err
	}
	var top []header
	for row, err := range s.rows() {
		if err != nil {
			return err
		}
		var names []string
		for _, c := range spread(row, 0) {
			names = append(names, c.value.(string))
		}
		text := strings.TrimSpace(strings.Join(names, " "))
		top = append(top, f.reading.asHeader(line{place{line: row.Number}, text}, 0, names))
		if len(top) == topLines {
			break
		}
	}
	if top == nil {
		return errors.New("the sheet is empty")
	}
	h, err := f.findHeader(top)
	if err != nil {
		return err
	}
	s.body, f.records = h.line.line+1, s.records
	s.table, err = f.newTable(h.line.line, h.names)
	return err
}

func spoolSheet(from *xlsx.Sheet, spool *scratch) (*sheet, error) {
	out := bufio.NewWriter(spool)
	rows, size := gob.NewEncoder(out), 0
	for row, err := range from.Rows() {
		if err != nil {
			return nil, err
		}
		if err := weigh(row, &size); err != nil {
			return nil, err
		}
		if err := rows.Encode(row); err != nil {
			return nil, err
		}
	}
	s := &sheet{spool: spool, merges: map[[2]int]int{}}
	for _, m := range from.Merges {
		s.merges[[2]int{m.Top, m.Column}] = m.Bottom
	}
	return s, out.Flush()
}

// weigh adds a row to a sheet's size. A workbook keeps a text once however many cells have it, and no empty
// cell at all, so its rows can be far larger than it unpacks to.
func weigh(row xlsx.Row, size *int) error {
	const perColumn = 8
	text, width := 0, 0
	for _, c := range row.Cells {
		text, width = text+len(c.Text), max(width, c.Column+1)
	}
	*size += text + perColumn*width
	switch {
	case text > maxRowBytes:
		return tooLong(row.Number)
	case *size > xlsx.MaxBytes:
		return errLargeSheet
	}
	return nil
}

// rows gives a merged cell to each row that it spans.
func (s *sheet) rows() iter.Seq2[xlsx.Row, error] {
	type span struct {
		xlsx.Cell
		bottom int
	}
	return func(yield func(xlsx.Row, error) bool) {
		var spans []span
		for rows, size := gob.NewDecoder(s.spool.from(0)), 0; ; {
			var row xlsx.Row
			err := rows.Decode(&row)
			if errors.Is(err, io.EOF) {
				return
			}
			own := row.Cells
			spans = slices.DeleteFunc(spans, func(s span) bool { return s.bottom < row.Number })
			for _, s := range spans {
				row.Cells = append(row.Cells, s.Cell)
			}
			for _, c := range own {
				if bottom := s.merges[[2]int{row.Number, c.Column}]; bottom > 0 {
					spans = append(spans, span{s.below(c), bottom})
				}
			}
			if err == nil {
				err = weigh(row, &size)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// below is a merged cell as the rows under its first have it. An amount may be each row's, or theirs together.
func (s *sheet) below(c xlsx.Cell) xlsx.Cell {
	if c.Column < len(s.table) && s.table[c.Column].isNumeric() {
		c.Text, c.Fault = "", "is a number that is merged with the row above: give each row its own"
	}
	return c
}

// spread puts each cell at its position, in a row of at least that width.
func spread(row xlsx.Row, width int) []cell {
	for _, c := range row.Cells {
		width = max(width, c.Column+1)
	}
	cells := slices.Repeat([]cell{{value: ""}}, width)
	for _, c := range row.Cells {
		cells[c.Column] = cell{value: lineEnds.Replace(c.Text), isNumber: c.IsNumber}
	}
	return cells
}

func (s *sheet) records(yield func(record, error) bool) {
	for row, err := range s.rows() {
		if err != nil {
			yield(record{}, err)
			return
		}
		if row.Number < s.body {
			continue
		}
		r := s.table.arrange(row.Number, spread(row, len(s.table)), "name the column, or clear the cell")
		for i, c := range r.cells {
			if c.column.known {
				r.cells[i].value = strings.TrimSpace(c.value.(string))
			}
		}
		for _, c := range row.Cells {
			if c.Fault != "" {
				r.line = row.Number
				r.fail(fmt.Errorf("the cell in column %d %s", c.Column+1, c.Fault))
			}
		}
		if r.line != 0 && !yield(r, nil) {
			return
		}
	}
}
