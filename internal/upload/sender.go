package upload

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// inlineBytes is how much of users' values one request carries in place. JSON may take six bytes
// for one, and the rest of the request needs room too.
const inlineBytes = schemas.MaxMessageBytes / 8

// Sender prepares the values of one request: in place while there is room, else stored under the run.
type Sender struct {
	// Run, and Machine if that is yet to start, are what the values are for: see [protocol.PartRequest].
	Run, Machine string
	// Put stores one part. It must not keep data.
	Put func(part protocol.PartRequest, data []byte) error

	used  int // of inlineBytes
	field string
	size  int64
	parts int // stored so far
}

func (s *Sender) room() int { return inlineBytes - s.used }

func invalid(err error) error { return protocol.Errorf(schemas.CodeInvalid, "%v", err) }

// Text returns the text itself or a reference. JSON would replace bytes that are not UTF-8, so
// those always go by reference.
func (s *Sender) Text(text string) (string, *schemas.Ref, error) {
	if len(text) <= s.room() && utf8.ValidString(text) {
		s.used += len(text)
		return text, nil, nil
	}
	value, err := s.store(strings.NewReader(text), 0)
	return "", value.Ref, err
}

func (s *Sender) file(r io.Reader, labels map[string]protocol.Label) (string, *schemas.Ref, error) {
	s.size = sizeOf(r)
	if s.size > schemas.MaxBlobBytes {
		return "", nil, invalid(schemas.ErrBlobTooLarge)
	}
	label, r := labelOf(r)
	label.Name, label.MediaType = naming.File(label.Name), naming.MediaType(label.MediaType)
	if label != (protocol.Label{}) {
		labels[s.field] = label
	}
	value, err := s.store(r, s.room())
	if text, small := value.Inline.(string); small {
		return s.Text(text)
	}
	return "", value.Ref, err
}

// sizeOf returns what is left to read of a regular file, and 0 for any other reader.
func sizeOf(r io.Reader) int64 {
	file, ok := r.(*os.File)
	if !ok {
		return 0
	}
	info, errStat := file.Stat()
	read, errSeek := file.Seek(0, io.SeekCurrent)
	if errStat != nil || errSeek != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size() - read
}

// Packed returns nil if v is to go in place.
func (s *Sender) Packed(v any) (*schemas.Ref, error) {
	data := codec.Pack(v)
	if len(data) > schemas.MaxValueBytes {
		return nil, invalid(schemas.ErrValueTooLarge)
	}
	if len(data) <= s.room() {
		s.used += len(data)
		return nil, nil
	}
	value, err := s.store(bytes.NewReader(data), 0)
	if err != nil {
		return nil, err
	}
	value.Ref.Format = schemas.FormatPacked
	return value.Ref, nil
}

// store allows the size of a blob, since only the coordinator knows a field's type.
func (s *Sender) store(r io.Reader, inline int) (schemas.Value, error) {
	w := Writer{Put: s.put, Inline: inline, Blob: true}
	if _, err := io.Copy(&w, r); err != nil {
		return schemas.Value{}, err
	}
	return w.Finish()
}

// Work allows the coordinator a second for every 2 MiB that it must read. It does not read a blob.
func (s *Sender) Work() time.Duration {
	return time.Duration(min(s.parts, schemas.MaxValueBytes/schemas.PartBytes)) * time.Second / 4
}

func (s *Sender) put(id string, part int, data []byte) error {
	s.parts++
	size := max(s.size, int64(part)*schemas.PartBytes+int64(len(data)))
	return s.Put(protocol.PartRequest{Run: s.Run, ID: id, Part: part, Machine: s.Machine, Field: s.field, Size: size}, data)
}

// Given prepares fields that are typed, are text, or are to be read.
func (s *Sender) Given(typed map[string]any, texts map[string]string, files map[string]io.Reader) (protocol.Given, error) {
	if len(typed)+len(texts)+len(files) == 0 {
		return protocol.Given{}, nil
	}
	names := fieldNames(typed, texts, files)
	for i, name := range names {
		if err := naming.Check("field", name); err != nil {
			return protocol.Given{}, invalid(err)
		}
		if i > 0 && name == names[i-1] {
			return protocol.Given{}, invalid(fmt.Errorf("field %s is given twice", name))
		}
	}
	given := protocol.Given{Context: schemas.Fields{}, Text: map[string]string{}, Stored: map[string]schemas.Ref{}, Files: map[string]protocol.Label{}}
	for _, name := range names {
		var ref *schemas.Ref
		var err error
		s.field, s.size = name, 0
		if text, ok := texts[name]; ok {
			given.Text[name], ref, err = s.Text(text)
		} else if file, ok := files[name]; ok {
			given.Text[name], ref, err = s.file(file, given.Files)
		} else if given.Context[name], err = codec.Plain(typed[name]); err != nil {
			err = invalid(err)
		} else {
			ref, err = s.Packed(given.Context[name])
		}
		if err != nil {
			return protocol.Given{}, fmt.Errorf("field %s: %w", name, err)
		}
		if ref != nil {
			delete(given.Text, name)
			delete(given.Context, name)
			given.Stored[name] = *ref
		}
	}
	return given, nil
}

// fieldNames is in order, and keeps doubles.
func fieldNames(typed map[string]any, texts map[string]string, files map[string]io.Reader) []string {
	names := slices.Collect(maps.Keys(typed))
	names = slices.AppendSeq(names, maps.Keys(texts))
	names = slices.AppendSeq(names, maps.Keys(files))
	slices.Sort(names)
	return names
}
