package xlsx

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
)

const maxColumns = 16_384

// Sheet is one sheet of a workbook.
type Sheet struct {
	Name string
	// Merges has the cells that are merged over several rows, once [Sheet.Rows] has been read to its end.
	Merges []Merge

	book *Book
	part string
}

// Merge is a cell whose value stands for the rows below it too.
type Merge struct{ Column, Top, Bottom int }

// Row has the cells of a row that are not empty.
type Row struct {
	Number int // from 1
	Cells  []Cell
}

// Cell is a value as text.
type Cell struct {
	Column int // from 0
	Text   string
	// IsNumber means that Text is a number with a decimal point and no groups.
	IsNumber bool
	// Fault, unless it is empty, says why the cell has no true value.
	Fault string
}

type rowElement struct {
	Number int           `xml:"r,attr"`
	Cells  []cellElement `xml:"c"`
}

type cellElement struct {
	Ref     string    `xml:"r,attr"`
	Type    string    `xml:"t,attr"`
	Style   int       `xml:"s,attr"`
	Formula *struct{} `xml:"f"`
	Value   string    `xml:"v"`
	Inline  richText  `xml:"is"`
}

// Rows yields those that are not empty, hidden ones too.
func (s *Sheet) Rows() iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		var row Row
		for e, err := range s.book.elements(s.part, "row", "mergeCell") {
			row.Cells = nil
			switch {
			case err != nil:
			case e.Name.Local == "row":
				row, err = s.row(e, row.Number)
			default:
				err = s.merge(e)
			}
			if (err != nil || row.Cells != nil) && !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// row refuses one that is out of order, which could pass for a title above the header and be lost.
func (s *Sheet) row(e element, previous int) (Row, error) {
	var written rowElement
	if err := e.decode(&written); err != nil {
		return Row{}, err
	}
	row, column := Row{Number: cmp.Or(written.Number, previous+1)}, -1
	if row.Number <= previous {
		return row, damaged(s.part, fmt.Errorf("row %d follows row %d", row.Number, previous))
	}
	for _, c := range written.Cells {
		column++
		if c.Ref != "" {
			column, _ = locate(c.Ref)
		}
		if column < 0 || column >= maxColumns {
			return row, damaged(s.part, fmt.Errorf("row %d has a cell in no column", row.Number))
		}
		cell, err := s.book.value(c)
		if err != nil {
			return row, damaged(s.part, err)
		}
		if cell.Text != "" || cell.Fault != "" {
			cell.Column = column
			row.Cells = append(row.Cells, cell)
		}
	}
	return row, nil
}

func (s *Sheet) merge(e element) error {
	var merged struct {
		Ref string `xml:"ref,attr"`
	}
	err := e.decode(&merged)
	first, last, _ := strings.Cut(merged.Ref, ":")
	column, top := locate(first)
	_, bottom := locate(last)
	if bottom > top {
		s.Merges = append(s.Merges, Merge{column, top, bottom})
	}
	return err
}

// locate reads a reference such as B7. The column counts from 0, and is -1 for a wrong one.
func locate(ref string) (column, row int) {
	letters := strings.TrimRight(ref, "0123456789")
	for _, c := range strings.ToUpper(letters) {
		if c < 'A' || c > 'Z' || column > maxColumns {
			return -1, 0
		}
		column = 26*column + int(c-'A') + 1
	}
	row, _ = strconv.Atoi(ref[len(letters):])
	return column - 1, row
}

func (b *Book) value(c cellElement) (Cell, error) {
	// A program that writes a formula leaves its value out, or puts 0 for it.
	missing := c.Value == "" && c.Type != "inlineStr" && (c.Type != "str" || b.uncalculated)
	if c.Formula != nil && (missing || c.Value == "0" && b.uncalculated) {
		return Cell{Fault: "is a formula that was never calculated: open the workbook in a spreadsheet, and save it"}, nil
	}
	switch {
	case c.Type == "inlineStr":
		return Cell{Text: c.Inline.String()}, nil
	case c.Value == "":
		return Cell{}, nil
	case c.Type == "s":
		i, err := strconv.Atoi(strings.TrimSpace(c.Value))
		if err != nil || i < 0 || i >= len(b.texts) {
			return Cell{}, fmt.Errorf("the text of cell %s is missing", c.Ref)
		}
		return Cell{Text: b.texts[i]}, nil
	case c.Type == "b":
		return Cell{Text: strconv.FormatBool(c.Value == "1" || c.Value == "true")}, nil
	case c.Type == "e":
		return Cell{Text: c.Value, Fault: "is a spreadsheet's error: mend the formula"}, nil
	case c.Type == "str", c.Type == "d":
		return Cell{Text: unescape(c.Value)}, nil
	}
	var f format
	if c.Style >= 0 && c.Style < len(b.formats) {
		f = b.formats[c.Style]
	}
	return f.cell(strings.TrimSpace(c.Value), b.from1904), nil
}

// richText is text, whole or in runs of several fonts. Its phonetic guides are left out.
type richText struct {
	Whole string   `xml:"t"`
	Runs  []string `xml:"r>t"`
}

func (t richText) String() string { return unescape(t.Whole + strings.Join(t.Runs, "")) }

// escape is how a workbook writes a character that XML cannot hold.
var escape = regexp.MustCompile(`_x[[:xdigit:]]{4}_`)

func unescape(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	return escape.ReplaceAllStringFunc(text, func(escaped string) string {
		code, _ := strconv.ParseUint(escaped[2:6], 16, 16)
		return string(rune(code))
	})
}
