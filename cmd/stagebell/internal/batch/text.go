package batch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stagebell/stagebell/internal/codec"
)

const chunkBytes = 64 << 10

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// copyText fills f.text with UTF-8 whose line ends are all \n. The encoding is judged for the whole file, since some
// rows in another can pass for UTF-8.
func (f *File) copyText(r io.Reader) error {
	raw := bufio.NewReader(r)
	first, err := raw.Peek(3)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	mark := string(first)
	hasMark := mark == codec.ByteOrderMark || strings.HasPrefix(mark, "\xff\xfe") || strings.HasPrefix(mark, "\xfe\xff")
	given := f.reading.Encoding
	if hasMark || given == nil || given == unicode.UTF8 {
		given = encoding.Nop
	}
	f.Marked = hasMark || given != encoding.Nop
	text := bufio.NewReaderSize(transform.NewReader(raw,
		transform.Chain(unicode.BOMOverride(given.NewDecoder()), encoding.UTF8Validator)), chunkBytes)
	// Only the decoder of a given encoding makes U+FFFD of bytes that it does not know.
	checked := &checkedText{to: f.text, line: 1, replaced: given != encoding.Nop, longLines: f.reading.Format == JSONL}
	for {
		chunk, err := wholeChunk(text)
		if _, err := checked.WriteString(lineEnds.Replace(chunk)); err != nil {
			return err
		}
		switch {
		case errors.Is(err, io.EOF) && (checked.lineBytes == 0 || f.reading.Format == JSONL):
			return nil
		case errors.Is(err, io.EOF):
			_, err := f.text.WriteString("\n")
			return err
		case errors.Is(err, encoding.ErrInvalidUTF8):
			return checked.refuse("is not UTF-8 text")
		case err != nil:
			return err
		}
	}
}

// wholeChunk reads on to the end of a character, and of a CRLF.
func wholeChunk(text *bufio.Reader) (string, error) {
	chunk, err := text.Peek(chunkBytes)
	if err == nil {
		end := len(chunk) - 1
		for chunk[end]&0xc0 == 0x80 {
			end--
		}
		chunk = bytes.TrimSuffix(chunk[:end], []byte("\r"))
	}
	whole := string(chunk)
	_, _ = text.Discard(len(chunk)) // they are in the buffer
	return whole, err
}

// checkedText refuses what no text holds, and a line that is too long.
type checkedText struct {
	to        io.StringWriter
	replaced  bool // U+FFFD stands for bytes that the encoding does not have
	longLines bool // are allowed
	line      int
	lineBytes int
	begun     string // the beginning of the line
}

func (t *checkedText) WriteString(text string) (int, error) {
	for part := range strings.Lines(text) {
		if t.lineBytes == 0 {
			t.begun = part
		}
		t.lineBytes += len(strings.TrimSuffix(part, "\n"))
		switch {
		case strings.IndexByte(part, 0) >= 0: // which is how UTF-16 without its mark reads
			return 0, t.refuse("holds a NUL byte")
		case t.replaced && strings.Contains(part, "\ufffd"):
			return 0, t.refuse("is not in the encoding that was given")
		case t.lineBytes > maxRowBytes && !t.longLines:
			return 0, tooLong(t.line)
		case strings.HasSuffix(part, "\n"):
			t.line, t.lineBytes, t.begun = t.line+1, 0, ""
		}
	}
	return t.to.WriteString(text)
}

func (t *checkedText) refuse(why string) error {
	where := fmt.Sprint("line ", t.line)
	if t.begun != "" {
		where += fmt.Sprintf(", which begins %q,", cut(strings.TrimSuffix(t.begun, "\n")))
	}
	return fmt.Errorf(`%s %s: name the file's encoding with --encoding, such as windows-1252, gbk, shift_jis or utf-16le, `+
		`or save it as UTF-8 (in a spreadsheet, as "CSV UTF-8")`, where, why)
}

func tooLong(line int) error {
	return fmt.Errorf("the row on line %d is longer than the limit of %d MiB", line, maxRowBytes>>20)
}
