// Package batch starts one run for each row of a file, and gives the results in the rows' order.
//
// A batch keeps no state of its own. Each row's run id follows from the row, so the mesh is the record
// of what has been done, and the same batch again only collects it.
package batch

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// Format is how a file holds its rows.
type Format string

// The formats.
const (
	CSV      Format = "csv"
	Workbook Format = "xlsx"
	JSONL    Format = "json" // JSON Lines or, to be read, also an array
	Lines    Format = "lines"
	Files    Format = "a folder" // each is a row
)

var formats = map[string]Format{
	"csv": CSV, "tsv": CSV, "tab": CSV, "xlsx": Workbook, "xlsm": Workbook,
	"jsonl": JSONL, "ndjson": JSONL, "json": JSONL, "lines": Lines, "txt": Lines,
}

// FormatNamed takes a format's name or one of its extensions, and returns "" for any other word.
func FormatNamed(name string) Format { return formats[strings.ToLower(name)] }

// FormatOf goes by a file's extension, and returns "" for one that does not tell.
func FormatOf(path string) Format { return FormatNamed(strings.TrimPrefix(filepath.Ext(path), ".")) }

const (
	maxRowBytes = schemas.MaxValueBytes
	maxColumns  = 16_384 // as in a spreadsheet
)

// Reading says how to read a file.
type Reading struct {
	Callee *compiled.Callee
	Format Format
	// Folder holds the files that the cells of blob fields name. Empty is the working one.
	Folder string
	// Levels name the columns that a file's folders give, outermost first, when the rows are Folder's files.
	Levels []string
	// Results are the fields that get columns of their own in CSV results.
	Results []string
	// Guessed means that only the file's name spoke for the format.
	Guessed bool
	// Encoding is that of text with no byte order mark. Nil is UTF-8.
	Encoding encoding.Encoding
	// Sheet is the name or number of a workbook's sheet. Empty is the first.
	Sheet string
	// Decimal is the decimal mark, "." or ",". With none, each number's column must tell.
	Decimal string
	// Carry lets through the columns that the run has no use for.
	Carry bool
	// NoTotals runs the rows that add up others too.
	NoTotals bool
}

// File is a private copy of a batch's rows, so the original may change while the batch runs.
type File struct {
	// Rows counts them, the bad ones too.
	Rows int
	// Table means that they stand under a header.
	Table bool
	// Marked means that a spreadsheet needs a byte order mark on the results: the file had one, or was no UTF-8 text.
	Marked bool
	// Notes tell what was passed over.
	Notes []string

	reading   Reading
	text      *scratch // UTF-8 with \n for line ends, or a sheet's rows
	records   iter.Seq2[record, error]
	separator rune // of CSV with several columns
	columns   []*column
	named     map[string]*column // by key
	spelled   map[string]*column // by name as written
	totals    []int              // their lines, in order
	decimal   string             // the mark that the numbers or the separator suggest, if they do
}

// record is a row as it is written.
type record struct {
	line  int
	item  int    // its place in a JSON array, from 1
	file  string // its path, in a folder
	cells []cell
	fault error
}

// where names a row for a message.
func where(line int, file string) string { return cmp.Or(file, fmt.Sprint("line ", line)) }

type cell struct {
	column *column
	value  any // plain; in a table and in lines, a string
	// isNumber means that a workbook holds it as a number, so its decimal mark is a point.
	isNumber bool
}

// Open reads r to its end, and refuses a file whose encoding, header or layout is in doubt.
func Open(r io.Reader, reading Reading) (*File, error) {
	text, err := newScratch()
	if err != nil {
		return nil, err
	}
	f := &File{
		reading: reading, text: text, named: map[string]*column{}, spelled: map[string]*column{},
		records: func(func(record, error) bool) {},
	}
	if err := f.load(r); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close removes the copy.
func (f *File) Close() { f.text.discard() }

func (f *File) load(r io.Reader) error {
	begin := map[Format]func(io.Reader) error{
		CSV: f.beginCSV, Workbook: f.beginWorkbook, JSONL: f.beginJSON, Lines: f.beginLines,
		Files: func(io.Reader) error { return f.beginFolder() },
	}
	if err := begin[f.reading.Format](r); err != nil {
		return err
	}
	if err := f.survey(); err != nil {
		return err
	}
	if err := f.checkUsed(); err != nil {
		return err
	}
	if carried := f.carried(); carried != nil {
		f.note("carried, and given to no run: %s", codec.Cut(strings.Join(carried, ", "), 500))
	}
	if !f.Table || f.reading.NoTotals {
		return nil
	}
	return f.findTotals()
}

// survey counts the rows, and learns what only a whole column can tell.
func (f *File) survey() error {
	for r, err := range f.records {
		if err != nil {
			return err
		}
		f.Rows++
		for _, c := range r.cells {
			c.column.see(c)
		}
	}
	f.settleInts()
	// An unnamed first column with nothing in it is only a margin.
	f.columns = slices.DeleteFunc(f.columns, func(c *column) bool { return c.isIndex() && !c.filled })
	for i, c := range f.columns {
		c.index = i
	}
	return nil
}

func (f *File) note(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

func cut(text string) string { return codec.Cut(text, 60) }
