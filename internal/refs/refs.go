// Package refs reads users' values wherever they are held: in place, by reference, or in a log.
package refs

import (
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/schemas"
)

// A Loader returns one part of a stored value, or [schemas.ErrNoValue]. Callers do not change the bytes.
type Loader func(id string, part int) ([]byte, error)

// Parts is the number of parts that the bytes are stored in.
func Parts(r schemas.Ref) int { return int((r.Size + schemas.PartBytes - 1) / schemas.PartBytes) }

// Part loads one part, and checks that it has the size that the reference promises.
func Part(r schemas.Ref, load Loader, part int) ([]byte, error) {
	if naming.Check("value id", r.ID) != nil || part < 0 {
		return nil, schemas.ErrNoValue
	}
	data, err := load(r.ID, part)
	if err == nil && int64(len(data)) != min(schemas.PartBytes, r.Size-int64(part)*schemas.PartBytes) {
		return nil, schemas.ErrNoValue
	}
	return data, err
}

// Bytes loads all parts. It refuses more than [schemas.MaxValueBytes].
func Bytes(r schemas.Ref, load Loader) ([]byte, error) {
	if r.Size > schemas.MaxValueBytes {
		return nil, schemas.ErrValueTooLarge
	}
	if r.Size < 0 {
		return nil, schemas.ErrNoValue
	}
	if Parts(r) == 1 {
		return Part(r, load, 0)
	}
	data := make([]byte, 0, r.Size)
	for i := range Parts(r) {
		part, err := Part(r, load, i)
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	return data, nil
}

// Unpack loads a packed value into v.
func Unpack(r schemas.Ref, load Loader, v any) error {
	data, err := Bytes(r, load)
	if err != nil {
		return err
	}
	return codec.Unpack(data, v)
}

// Items loads every item, oldest first.
func Items(l schemas.Log, load Loader) ([]codec.Packed, error) {
	tails := [][]codec.Packed{l.Tail}
	seen := map[string]bool{}
	for l.Prev != nil {
		if seen[l.Prev.ID] {
			return nil, errRing
		}
		seen[l.Prev.ID] = true
		var earlier schemas.Log
		if err := Unpack(*l.Prev, load, &earlier); err != nil {
			return nil, err
		}
		l = earlier
		tails = append(tails, l.Tail)
	}
	slices.Reverse(tails)
	return slices.Concat(tails...), nil
}

// ReadLog loads and decodes every item of a log, oldest first.
func ReadLog[T any](l schemas.Log, load Loader) ([]T, error) {
	packed, err := Items(l, load)
	if err != nil {
		return nil, err
	}
	return unpackAll[T](packed)
}

func unpackAll[T any](packed []codec.Packed) ([]T, error) {
	items := make([]T, len(packed))
	for i, item := range packed {
		if err := codec.Unpack(item, &items[i]); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Blob returns the blob that v refers to, if it is one.
func Blob(v schemas.Value) (schemas.Blob, bool) {
	if v.Ref == nil || v.Ref.Format != schemas.FormatBlob {
		return schemas.Blob{}, false
	}
	return schemas.Blob{Ref: v.Ref.ID, Size: v.Ref.Size, Name: v.Ref.Name, MediaType: v.Ref.MediaType}, true
}

// OfBlob is the inverse of [Blob].
func OfBlob(b schemas.Blob) schemas.Value {
	return schemas.Value{Ref: &schemas.Ref{ID: b.Ref, Size: b.Size, Format: schemas.FormatBlob, Name: b.Name, MediaType: b.MediaType}}
}

// Load returns the plain value, wherever it is held. A blob gives {ref, size}.
func Load(v schemas.Value, load Loader) (any, error) {
	return LoadWithin(v, load, nil, func(int64) error { return nil })
}

// LoadWithin is [Load] for a caller with little memory. Before a list or map is decoded, afford is told about
// how many bytes more than its size that will take, and may refuse.
func LoadWithin(v schemas.Value, load Loader, chunks *Chunks, afford func(weight int64) error) (any, error) {
	switch blob, isBlob := Blob(v); {
	case isBlob:
		return PlainBlob(blob), nil
	case v.Log != nil:
		return chunks.Load(*v.Log, func(r schemas.Ref) ([]byte, error) { return Bytes(r, load) }, afford)
	case v.Ref == nil:
		return v.Inline, nil
	}
	data, err := Bytes(*v.Ref, load)
	switch {
	case err != nil:
		return "", err
	case v.Ref.Format != schemas.FormatPacked && Parts(*v.Ref) > 1: // nobody else has these bytes, and a copy would double them
		return unsafe.String(unsafe.SliceData(data), len(data)), nil
	case v.Ref.Format != schemas.FormatPacked:
		return string(data), nil
	}
	var count codec.Shape
	count.AddPacked(data)
	// A value that the mesh has made must stay readable, however it has grown.
	if strings.HasPrefix(v.Ref.ID, schemas.UploadPrefix) && count.Items > schemas.MaxValueItems {
		return nil, codec.ErrTooManyItems
	}
	if err := afford(count.Weight()); err != nil {
		return nil, err
	}
	var out any
	err = codec.Unpack(data, &out)
	return out, err
}

// Content returns a value that loads as a blob's bytes, in a string. Any other value is its own content.
func Content(v schemas.Value) schemas.Value {
	if blob, isBlob := Blob(v); isBlob {
		return schemas.Value{Ref: &schemas.Ref{ID: blob.Ref, Size: blob.Size}}
	}
	return v
}

// Text loads the value as a template shows it: see [codec.Text]. A blob gives its content, or [codec.ErrNotText].
func Text(v schemas.Value, load Loader) (string, error) {
	plain, err := Load(Content(v), load)
	if err != nil {
		return "", err
	}
	text := codec.Text(plain)
	if !utf8.ValidString(text) {
		return "", codec.ErrNotText
	}
	return text, nil
}

// Size is about how many bytes the value takes when it is loaded.
func Size(v schemas.Value) int64 {
	switch {
	case v.Ref != nil:
		return v.Ref.Size
	case v.Log != nil:
		return v.Log.Bytes
	}
	return plainSize(v.Inline)
}

func plainSize(v any) int64 {
	size := int64(2)
	switch v := v.(type) {
	case string:
		size += int64(len(v))
	case int64, float64:
		size += 7
	case []any:
		for _, item := range v {
			size += plainSize(item)
		}
	case map[string]any:
		for key, item := range v {
			size += int64(len(key)) + 1 + plainSize(item)
		}
	}
	return size
}

// PlainBlob is the inverse of [schemas.BlobOf].
func PlainBlob(b schemas.Blob) map[string]any {
	plain := map[string]any{"ref": b.Ref, "size": b.Size}
	if b.Name != "" {
		plain["name"] = b.Name
	}
	if b.MediaType != "" {
		plain["mediaType"] = b.MediaType
	}
	return plain
}
