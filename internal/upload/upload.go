// Package upload streams values to and from the mesh in parts, for clients and workers alike.
package upload

import (
	"crypto/rand"
	"io"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// Writer keeps a small value in memory, and stores a larger one part by part as it is written.
type Writer struct {
	// Put stores one part. It must not keep data.
	Put func(id string, part int, data []byte) error
	// Inline is the most bytes that are not stored; it is less than a part.
	Inline int
	// Blob raises the limit from that of a value to that of a blob.
	Blob bool

	ref    schemas.Ref
	part   int
	buffer []byte
	err    error
}

// Write implements [io.Writer]. After one failure every Write and Finish fails, so that a caller who
// overlooks it cannot end up with part of a value.
func (w *Writer) Write(data []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.write(data)
	}
	return n, w.err
}

func (w *Writer) write(data []byte) (int, error) {
	w.ref.Size += int64(len(data))
	switch {
	case w.ref.Size > schemas.MaxBlobBytes:
		return 0, schemas.ErrBlobTooLarge
	case w.ref.Size > schemas.MaxValueBytes && !w.Blob:
		return 0, schemas.ErrValueTooLarge
	}
	for rest := data; len(rest) > 0; {
		n := min(len(rest), schemas.PartBytes-len(w.buffer))
		w.buffer, rest = append(w.buffer, rest[:n]...), rest[n:]
		if len(w.buffer) == schemas.PartBytes {
			if err := w.flush(); err != nil {
				return len(data) - len(rest), err
			}
		}
	}
	return len(data), nil
}

func (w *Writer) flush() error {
	if w.ref.ID == "" {
		w.ref.ID = schemas.UploadPrefix + rand.Text()
	}
	err := w.Put(w.ref.ID, w.part, w.buffer)
	w.part, w.buffer = w.part+1, w.buffer[:0]
	return err
}

// Finish returns what was written: a string in place, or a reference in the text format.
func (w *Writer) Finish() (schemas.Value, error) {
	if w.err != nil {
		return schemas.Value{}, w.err
	}
	if w.ref.Size <= int64(w.Inline) {
		return schemas.Value{Inline: string(w.buffer)}, nil
	}
	if len(w.buffer) > 0 {
		w.err = w.flush()
		if w.err != nil {
			return schemas.Value{}, w.err
		}
	}
	return schemas.Value{Ref: &w.ref}, nil
}

// Open reads a stored value of any size, holding one part at a time.
func Open(ref schemas.Ref, load refs.Loader) io.Reader { return &reader{ref: ref, load: load} }

type reader struct {
	ref  schemas.Ref
	load refs.Loader
	next int
	rest []byte
}

func (r *reader) Read(p []byte) (n int, err error) {
	if len(r.rest) == 0 {
		if r.next >= refs.Parts(r.ref) {
			return 0, io.EOF
		}
		if r.rest, err = refs.Part(r.ref, r.load, r.next); err != nil {
			return 0, err
		}
		r.next++
	}
	n = copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
