package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// inlineBytes is how much of users' values one request carries in place. JSON may take six bytes
// for one, and the rest of the request needs room too.
const inlineBytes = schemas.MaxMessageBytes / 8

// sender prepares the values of one request: in place while there is room, else stored under the run.
type sender struct {
	ctx  context.Context
	c    *Client
	run  string
	room int
	// What the values are for, as far as it is known: see [protocol.PartRequest].
	machine, field string
	size           int64
	parts          int // stored so far
}

func (c *Client) sender(ctx context.Context, run string) *sender {
	return &sender{ctx: ctx, c: c, run: run, room: inlineBytes}
}

// text returns the text itself or a reference. JSON would replace bytes that are not UTF-8, so
// those always go by reference.
func (s *sender) text(text string) (string, *schemas.Ref, error) {
	if len(text) <= s.room && utf8.ValidString(text) {
		s.room -= len(text)
		return text, nil, nil
	}
	value, err := s.store(strings.NewReader(text), 0)
	return "", value.Ref, err
}

func (s *sender) file(r io.Reader) (string, *schemas.Ref, error) {
	s.size = sizeOf(r)
	if s.size > schemas.MaxBlobBytes {
		return "", nil, invalid(schemas.ErrBlobTooLarge)
	}
	value, err := s.store(r, s.room)
	if text, small := value.Inline.(string); small {
		return s.text(text)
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

// packed returns nil if v is to go in place.
func (s *sender) packed(v any) (*schemas.Ref, error) {
	data := codec.Pack(v)
	if len(data) > schemas.MaxValueBytes {
		return nil, invalid(schemas.ErrValueTooLarge)
	}
	if len(data) <= s.room {
		s.room -= len(data)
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
func (s *sender) store(r io.Reader, inline int) (schemas.Value, error) {
	w := upload.Writer{Put: s.put, Inline: inline, Blob: true}
	if _, err := io.Copy(&w, r); err != nil {
		return schemas.Value{}, err
	}
	return w.Finish()
}

// work allows the coordinator a second for every 2 MiB that it must read. It does not read a blob.
func (s *sender) work() time.Duration {
	return time.Duration(min(s.parts, schemas.MaxValueBytes/schemas.PartBytes)) * time.Second / 4
}

func (s *sender) put(id string, part int, data []byte) error {
	s.parts++
	name, err := json.Marshal(protocol.PartRequest{
		Run: s.run, ID: id, Part: part, Machine: s.machine, Field: s.field, Size: max(s.size, int64(part)*schemas.PartBytes+int64(len(data))),
	})
	if err != nil {
		return err
	}
	_, err = s.c.send(s.ctx, request{
		endpoint: topology.APIPut,
		header:   nats.Header{protocol.PartHeader: {string(name)}},
		body:     func(time.Duration) ([]byte, error) { return data, nil },
	})
	return err
}

func (s *sender) given(typed map[string]any, texts map[string]string, files map[string]io.Reader) (protocol.Given, error) {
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
	given := protocol.Given{Context: schemas.Fields{}, Text: map[string]string{}, Stored: map[string]schemas.Ref{}}
	for _, name := range names {
		var ref *schemas.Ref
		var err error
		s.field, s.size = name, 0
		if text, ok := texts[name]; ok {
			given.Text[name], ref, err = s.text(text)
		} else if file, ok := files[name]; ok {
			given.Text[name], ref, err = s.file(file)
		} else if given.Context[name], err = codec.Plain(typed[name]); err != nil {
			err = invalid(err)
		} else {
			ref, err = s.packed(given.Context[name])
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

// OpenBlob reads a blob of the run's tree, one part at a time. [schemas.BlobOf] gives the blob
// that a context field holds.
func (c *Client) OpenBlob(ctx context.Context, run string, blob schemas.Blob) io.Reader {
	return upload.Open(*refs.OfBlob(blob).Ref, c.loader(ctx, run))
}

func (c *Client) loader(ctx context.Context, run string) refs.Loader {
	return func(id string, part int) ([]byte, error) {
		if err := checkRun(run); err != nil {
			return nil, err
		}
		return c.send(ctx, jsonRequest(topology.APIGet, protocol.PartRequest{Run: run, ID: id, Part: part}))
	}
}

// complete loads what did not fit in a reply.
func (c *Client) complete(ctx context.Context, run *schemas.Run) error {
	if run.Path == nil {
		run.Path = []string{}
	}
	if run.Context == nil {
		run.Context = schemas.Fields{}
	}
	if run.Waiting == nil {
		run.Waiting = []schemas.Waiting{}
	}
	for key, value := range run.Stored {
		if err := place(run, key, value, c.loader(ctx, run.ID)); err != nil {
			return fmt.Errorf("cannot load the %s of run %s: %w", key, run.ID, err)
		}
	}
	run.Stored = nil
	if run.Output != nil || run.OutputBlob == nil || run.OutputBlob.Size > schemas.MaxValueBytes {
		return nil
	}
	text, err := refs.Text(refs.OfBlob(*run.OutputBlob), c.loader(ctx, run.ID))
	if errors.Is(err, codec.ErrNotText) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot load the output of run %s: %w", run.ID, err)
	}
	run.Output = &text
	return nil
}

func place(run *schemas.Run, key string, value schemas.Value, load refs.Loader) error {
	v, err := refs.Load(value, load)
	if err != nil {
		return err
	}
	if field, ok := strings.CutPrefix(key, "context."); ok {
		run.Context[field] = v
	}
	switch key {
	case "output":
		run.Output = new(codec.Text(v))
	case "path":
		states, _ := v.([]any)
		run.Path = make([]string, len(states))
		for i, state := range states {
			run.Path[i] = codec.Text(state)
		}
	}
	return nil
}
