// Package batch starts one run for each row of a file, and gives the results in the rows' order.
//
// A batch keeps no state of its own. Each row's run id follows from the row, so the mesh is the record
// of what has been done, and the same batch again only collects it.
package batch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Format is how a file holds its rows.
type Format string

// The formats.
const (
	CSV   Format = "csv"
	JSONL Format = "jsonl"
	Lines Format = "lines"
)

// FormatOf goes by a file's extension, and returns "" for one that does not tell.
func FormatOf(path string) Format {
	return map[string]Format{
		".csv": CSV, ".tsv": CSV, ".jsonl": JSONL, ".ndjson": JSONL, ".json": JSONL, ".txt": Lines,
	}[strings.ToLower(filepath.Ext(path))]
}

const (
	maxRowBytes = schemas.MaxValueBytes
	maxColumns  = 16_384 // as in a spreadsheet
)

// Reading says how to read a file.
type Reading struct {
	Callee *machine.Callee
	Format Format
	// Guessed means that only the file's name spoke for the format.
	Guessed bool
	// Decimal is the decimal mark, "." or ",". With none, a number that depends on it is refused.
	Decimal string
	// Carry lets through the columns that the run has no use for.
	Carry bool
}

// File is a private copy of a batch's rows, so the original may change while the batch runs.
type File struct {
	// Rows counts them, the bad ones too.
	Rows int
	// Marked means that it began with a byte order mark, as what a spreadsheet saves does.
	Marked bool

	reading   Reading
	text      *scratch // its lines all end in \n
	records   iter.Seq2[record, error]
	separator rune // of CSV with several columns
	columns   []*column
	named     map[string]*column
}

// record is a row as it is written.
type record struct {
	line  int
	cells []cell
	fault error
}

type cell struct {
	column *column
	value  any // plain; in CSV and lines, a string
}

// Open reads r to its end, and refuses a file whose header or layout is in doubt.
func Open(r io.Reader, reading Reading) (*File, error) {
	text, err := newScratch()
	if err != nil {
		return nil, err
	}
	f := &File{reading: reading, text: text, named: map[string]*column{}}
	if err := f.load(r); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close removes the copy.
func (f *File) Close() { f.text.discard() }

func (f *File) load(r io.Reader) error {
	raw := bufio.NewReader(r)
	first, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	f.Marked = slices.Contains([]string{"\xef\xbb", "\xff\xfe", "\xfe\xff"}, string(first))
	if err := copyLines(f.text, transform.NewReader(raw, unicode.BOMOverride(transform.Nop))); err != nil {
		return err
	}
	begin := map[Format]func() error{CSV: f.beginCSV, JSONL: f.beginJSONL, Lines: f.beginLines}[f.reading.Format]
	if err := begin(); err != nil {
		return err
	}
	for _, err := range f.records {
		if err != nil {
			return err
		}
		f.Rows++
	}
	return f.checkUsed()
}

func copyLines(to io.Writer, from io.Reader) error {
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	for number, size, last := 1, 0, byte('\n'); ; {
		c, err := in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			if size > 0 {
				_ = out.WriteByte('\n') // Flush repeats the error
			}
			return out.Flush()
		case err != nil:
			return err
		case c == '\n' && last == '\r':
		case c == '\n' || c == '\r':
			number, size, err = number+1, 0, out.WriteByte('\n')
		case size == maxRowBytes:
			return fmt.Errorf("line %d is longer than the limit of %d MiB", number, maxRowBytes>>20)
		default:
			size, err = size+1, out.WriteByte(c)
		}
		if last = c; err != nil {
			return err
		}
	}
}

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

// lines yields those that are not blank.
func (f *File) lines() iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		in := bufio.NewReader(f.text.from(0))
		for at := (place{line: 1}); ; {
			text, err := in.ReadString('\n')
			if errors.Is(err, io.EOF) {
				return
			}
			l := line{at, strings.TrimSuffix(text, "\n")}
			if (err != nil || !schemas.Blank(l.text)) && !yield(l, err) {
				return
			}
			at = l.next()
		}
	}
}

// eachLine makes a record of each line.
func (f *File) eachLine(read func(text string) ([]cell, error)) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for l, err := range f.lines() {
			r := record{line: l.line, fault: checkText(l.text)}
			if r.fault == nil {
				r.cells, r.fault = read(l.text)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

func (f *File) beginLines() error {
	input, err := f.column(inputColumn)
	if err != nil {
		return err
	}
	f.records = f.eachLine(func(text string) ([]cell, error) { return []cell{{input, text}}, nil })
	top, err := f.top()
	if err != nil || len(top) == 0 || !f.reading.Guessed {
		return err
	}
	// A spreadsheet saves a table as .txt too.
	if h := f.asHeader(top[0], separators); h.known > 1 && 2*h.known > len(h.names) {
		return fmt.Errorf("line %d, %q, looks like the header of a table: give --format csv, or --format lines if it is an input", h.line.line, cut(h.text))
	}
	return nil
}

// checkText counts NUL as a fault, since it is how UTF-16 without its mark reads.
func checkText(text string) error {
	if utf8.ValidString(text) && !strings.ContainsRune(text, 0) {
		return nil
	}
	valid := 0
	for c, size := utf8.DecodeRuneInString(text); c != 0 && (c != utf8.RuneError || size > 1); c, size = utf8.DecodeRuneInString(text[valid:]) {
		valid += size
	}
	near := text[max(valid-20, 0):min(valid+20, len(text))]
	if text[valid] == 0 {
		return fmt.Errorf("%q holds a NUL byte: delete it, or if the file is UTF-16, save it as UTF-8", near)
	}
	return fmt.Errorf(`%q is not UTF-8 text: save the file in the encoding UTF-8 (in a spreadsheet, as "CSV UTF-8")`, near)
}

func cut(text string) string { return schemas.Cut(text, 60) }

// scratch is a temporary file that not even kill -9 leaves behind, where the system allows that.
type scratch struct {
	*os.File
	linked bool
}

func newScratch() (*scratch, error) {
	file, err := os.CreateTemp("", "stagebell-batch-")
	if err != nil {
		return nil, err
	}
	return &scratch{file, os.Remove(file.Name()) != nil}, nil
}

func (s *scratch) from(offset int64) io.Reader { return io.NewSectionReader(s, offset, 1<<62) }

func (s *scratch) discard() {
	if _ = s.Close(); s.linked {
		_ = os.Remove(s.Name())
	}
}
