package batch

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/schemas"
)

// row is a record, and unless that has a fault, the run that it stands for.
type row struct {
	record
	start client.Start
	blobs []blob
}

// rows gives each its run id, which follows from the machine, the label, the row's content, and how
// many rows before it have that content.
func (f *File) rows(label string) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		seen, err := newRepeats(f.Rows)
		if err != nil {
			yield(row{}, err)
			return
		}
		defer seen.discard()
		for record, err := range f.records {
			r := row{record: record}
			if _, isTotal := slices.BinarySearch(f.totals, r.line); isTotal {
				r.fault = errTotal
			}
			var content digest
			if err == nil && r.fault == nil {
				content, r.fault = f.reading.fill(&r)
			}
			if err == nil && r.fault == nil {
				var repeat uint64
				repeat, err = seen.count(content)
				r.start.ID = runID(r.start.Machine, label, content, repeat)
			}
			if r.fault != nil && r.item > 0 {
				r.fault = fmt.Errorf("item %d: %w", r.item, r.fault)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// fill gives a row its start. It digests the values as they are read, so no column order, spelling or empty cell changes an id.
func (r *Reading) fill(row *row) (digest, error) {
	start := &row.start
	*start = client.Start{Machine: r.Callee.Name, Context: map[string]any{}}
	content := map[string]any{}
	for _, c := range row.cells {
		if codec.Blank(c.value) || c.column.isIndex() {
			continue
		}
		text := codec.Text(c.value)
		content[c.column.key] = text
		switch {
		case c.column.isInput():
			start.Input = text
		case c.column.isThread():
			start.Thread = strings.TrimSpace(text)
			content[c.column.key] = start.Thread
		}
		if c.column.field == nil {
			continue
		}
		if c.column.field.Type == schemas.TypeBlob {
			b, err := r.blob(c.column.key, text)
			if err != nil {
				return digest{}, err
			}
			row.blobs, content[c.column.key] = append(row.blobs, b), hex.EncodeToString(b.sum)
			continue
		}
		value, err := r.read(c)
		if err != nil {
			return digest{}, err
		}
		if value == nil {
			delete(content, c.column.key)
		} else {
			start.Context[c.column.key] = value
			if !c.column.isInput() {
				content[c.column.key] = schemas.JSON(value)
			}
		}
	}
	sum := sha256.Sum256([]byte(schemas.JSON(content)))
	return digest(sum[:]), nil
}

func (r *Reading) read(c cell) (any, error) {
	field := &c.column.field.Field
	if field.Type == schemas.TypeBool {
		digit := strings.TrimSuffix(strings.TrimSpace(codec.Text(c.value)), ".0") // pandas adds that in a column with gaps
		if digit == "1" || digit == "0" {
			return digit == "1", nil
		}
	}
	text, isText := c.value.(string)
	switch {
	case !isText, r.Format == JSONL && field.Type == schemas.TypeJSON:
		return fieldtype.Fit(*field, c.value)
	case c.column.isNumeric():
		return r.readNumber(c)
	}
	return fieldtype.Read(*field, text)
}

// idVersion changes only with the way that ids are made, since a new way runs every row again.
const idVersion = "1"

func runID(machine, label string, content digest, repeat uint64) string {
	named := []byte(strings.Join([]string{idVersion, machine, label, string(content[:])}, "\x00"))
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(named, repeat))
	if label == "" {
		label = "batch"
	}
	return label + "-" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:15]))
}
