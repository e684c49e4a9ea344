package batch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
)

// documentStart is the beginning of an array, or of an object that is laid out over several lines.
var documentStart = regexp.MustCompile(`^\s*(\[|\{[ \t]*\n)`)

// beginJSON takes the first object's keys for the header. A wrong key further down is a fault of its row.
func (f *File) beginJSON(r io.Reader) error {
	if err := f.copyText(r); err != nil {
		return err
	}
	first, err := io.ReadAll(io.LimitReader(f.text.from(0), chunkBytes))
	if err != nil {
		return err
	}
	f.records = f.eachLine(f.object)
	if documentStart.Match(first) {
		f.records = f.items
	}
	for r, err := range f.records {
		if _, unknown := errors.AsType[unknownError](r.fault); unknown {
			return fmt.Errorf("line %d: %w", r.line, r.fault)
		}
		if err != nil {
			return err
		}
		if r.fault == nil && len(r.cells) > 0 {
			break
		}
	}
	return nil
}

// items yields those of each array in the file, and each object that stands alone. Where one ends is unknown
// after a syntax error, so that refuses the file.
func (f *File) items(yield func(record, error) bool) {
	room := &io.LimitedReader{R: f.text.from(0), N: maxRowBytes}
	values, lines := json.NewDecoder(room), &lineCounter{in: bufio.NewReader(f.text.from(0))}
	inArray, number := false, 0
	for {
		room.N = maxRowBytes
		more := values.More()
		var next [1]byte
		_, _ = values.Buffered().Read(next[:]) // More has passed over any space
		begins := values.InputOffset()
		var item json.RawMessage
		var err error
		if !more || !inArray && next[0] == '[' {
			_, err = values.Token()
			if errors.Is(err, io.EOF) && !inArray && room.N > 0 {
				return
			}
			inArray = more
		} else {
			err = values.Decode(&item)
		}
		if err != nil {
			yield(record{}, syntaxError(err, room.N == 0, lines.at(max(begins, values.InputOffset()))))
			return
		}
		if item == nil {
			continue
		}
		number++
		r := record{line: lines.at(values.InputOffset() - int64(len(item))), item: number}
		if item[0] == '"' {
			item = fmt.Appendf(nil, `{%q:%s}`, inputColumn, item)
		}
		r.cells, r.fault = f.object(string(item))
		if !yield(r, nil) {
			return
		}
	}
}

func syntaxError(err error, spent bool, line int) error {
	switch {
	case spent:
		return tooLong(line)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the file ends in the middle of its JSON: it may have been cut short")
	}
	return fmt.Errorf("the JSON from line %d on is not valid: %w", line, err)
}

// lineCounter finds the lines of offsets that never go back.
type lineCounter struct {
	in       *bufio.Reader
	offset   int64
	newlines int
}

func (c *lineCounter) at(offset int64) (line int) {
	for c.offset < offset {
		text, err := c.in.Peek(int(min(offset-c.offset, int64(c.in.Size()))))
		if err != nil { // which the decoder has met first
			break
		}
		c.newlines += bytes.Count(text, []byte("\n"))
		c.offset += int64(len(text))
		_, _ = c.in.Discard(len(text))
	}
	return c.newlines + 1
}

// object keeps the keys in their order.
func (f *File) object(text string) (cells []cell, err error) {
	value, err := codec.ParseJSON([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%q is not one JSON object: %w", cut(text), err)
	}
	values, isObject := value.(map[string]any)
	if !isObject {
		return nil, fmt.Errorf(`%q is not a JSON object: write {"input": …}, or give --format lines`, cut(text))
	}
	keys, seen := json.NewDecoder(strings.NewReader(text)), map[*column]bool{}
	for _, err = keys.Token(); err == nil && keys.More(); err = keys.Decode(new(json.RawMessage)) {
		token, _ := keys.Token() // the text has been parsed once
		key, _ := token.(string)
		c, err := f.column(key)
		if err != nil {
			return cells, fmt.Errorf("key %w", err)
		}
		if seen[c] {
			return cells, fmt.Errorf("key %q is given twice: delete one", cut(key))
		}
		cells, seen[c] = append(cells, cell{column: c, value: values[key]}), true
	}
	return cells, err
}
