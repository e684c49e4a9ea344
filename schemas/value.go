package schemas

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
)

// Value is a user's value as records, summons and writes carry it: in place, or by reference.
// At most one of its fields is set; the zero Value is null.
type Value struct {
	Inline any  `json:"v,omitempty"` // a plain value; in a write, a string may hold any bytes
	Ref    *Ref `json:"ref,omitempty"`
	Log    *Log `json:"log,omitempty"` // a list or map that grows
}

// Ref names immutable bytes that are stored, in parts, under a root run.
type Ref struct {
	ID     string `json:"id"`
	Size   int64  `json:"size"`
	Format Format `json:"format,omitempty"`
}

// UploadPrefix begins the id of every value that a client or worker stores. The rest is random.
const UploadPrefix = "u"

// Format says what the bytes of a [Ref] are.
type Format string

// The formats.
const (
	FormatText   Format = ""       // a string
	FormatPacked Format = "packed" // MessagePack
	FormatBlob   Format = "blob"   // the content of a blob
)

// Log is a sequence that can grow at constant cost: only its newest items are in place.
type Log struct {
	Count int   `json:"count"`
	Bytes int64 `json:"bytes"` // of all items, packed
	// Prev is a packed Log that holds the items before Tail.
	Prev *Ref     `json:"prev,omitempty"`
	Tail []Packed `json:"tail,omitempty"`
	// Merge means that the items are maps, and the value is their union; later keys win.
	Merge bool `json:"merge,omitempty"`
}

// Packed is one value as MessagePack.
type Packed = msgpack.RawMessage

// IsZero lets encoders leave out an empty log.
func (l Log) IsZero() bool { return l.Count == 0 }

// A Loader returns one part of a stored value, or [ErrNoValue]. Callers do not change the bytes.
type Loader func(id string, part int) ([]byte, error)

// ErrNoValue reports a reference to something that is not stored, or not whole.
var ErrNoValue = errors.New("no such stored value")

// ErrValueTooLarge reports a value past [MaxValueBytes].
var ErrValueTooLarge = fmt.Errorf("the value is larger than the limit of %d MiB (a blob field holds up to %d GiB)",
	MaxValueBytes>>20, MaxBlobBytes>>30)

// ErrBlobTooLarge reports a blob past [MaxBlobBytes].
var ErrBlobTooLarge = fmt.Errorf("the blob is larger than the limit of %d GiB", MaxBlobBytes>>30)

// Parts is the number of parts that the bytes are stored in.
func (r Ref) Parts() int { return int((r.Size + PartBytes - 1) / PartBytes) }

// Part loads one part, and checks that it has the size that the reference promises.
func (r Ref) Part(load Loader, part int) ([]byte, error) {
	if naming.Check("value id", r.ID) != nil || part < 0 {
		return nil, ErrNoValue
	}
	data, err := load(r.ID, part)
	if err == nil && int64(len(data)) != min(PartBytes, r.Size-int64(part)*PartBytes) {
		return nil, ErrNoValue
	}
	return data, err
}

// Bytes loads all parts. It refuses more than [MaxValueBytes].
func (r Ref) Bytes(load Loader) ([]byte, error) {
	if r.Size > MaxValueBytes {
		return nil, ErrValueTooLarge
	}
	if r.Size < 0 {
		return nil, ErrNoValue
	}
	if r.Parts() == 1 {
		return r.Part(load, 0)
	}
	data := make([]byte, 0, r.Size)
	for i := range r.Parts() {
		part, err := r.Part(load, i)
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	return data, nil
}

// Unpack loads a packed value into v.
func (r Ref) Unpack(load Loader, v any) error {
	data, err := r.Bytes(load)
	if err != nil {
		return err
	}
	return codec.Unpack(data, v)
}

// Items loads every item, oldest first.
func (l Log) Items(load Loader) ([]Packed, error) {
	tails := [][]Packed{l.Tail}
	seen := map[string]bool{}
	for l.Prev != nil {
		if seen[l.Prev.ID] {
			return nil, fmt.Errorf("%w: the log links to itself", ErrNoValue)
		}
		seen[l.Prev.ID] = true
		var earlier Log
		if err := l.Prev.Unpack(load, &earlier); err != nil {
			return nil, err
		}
		l = earlier
		tails = append(tails, l.Tail)
	}
	slices.Reverse(tails)
	return slices.Concat(tails...), nil
}

// ReadLog loads and decodes every item of a log, oldest first.
func ReadLog[T any](l Log, load Loader) ([]T, error) {
	packed, err := l.Items(load)
	if err != nil {
		return nil, err
	}
	return unpackAll[T](packed)
}

func unpackAll[T any](packed []Packed) ([]T, error) {
	items := make([]T, len(packed))
	for i, item := range packed {
		if err := codec.Unpack(item, &items[i]); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Blob returns the blob that v refers to, if it is one.
func (v Value) Blob() (Blob, bool) {
	if v.Ref == nil || v.Ref.Format != FormatBlob {
		return Blob{}, false
	}
	return Blob{Ref: v.Ref.ID, Size: v.Ref.Size}, true
}

// Value is the inverse of [Value.Blob].
func (b Blob) Value() Value { return Value{Ref: &Ref{ID: b.Ref, Size: b.Size, Format: FormatBlob}} }

// Load returns the plain value, wherever it is held. A blob gives {ref, size}.
func (v Value) Load(load Loader) (any, error) {
	return v.LoadWithin(load, func(int64) error { return nil })
}

// LoadWithin is [Value.Load] for a caller with little memory. Before a list or map is decoded, afford is told about
// how many bytes more than its size that will take, and may refuse.
func (v Value) LoadWithin(load Loader, afford func(weight int64) error) (any, error) {
	switch blob, isBlob := v.Blob(); {
	case isBlob:
		return blob.Plain(), nil
	case v.Log != nil:
		return v.Log.load(load, afford)
	case v.Ref == nil:
		return v.Inline, nil
	}
	data, err := v.Ref.Bytes(load)
	switch {
	case err != nil:
		return "", err
	case v.Ref.Format != FormatPacked && v.Ref.Parts() > 1: // nobody else has these bytes, and a copy would double them
		return unsafe.String(unsafe.SliceData(data), len(data)), nil
	case v.Ref.Format != FormatPacked:
		return string(data), nil
	}
	var count codec.Shape
	count.AddPacked(data)
	// A value that the mesh has made must stay readable, however it has grown.
	if strings.HasPrefix(v.Ref.ID, UploadPrefix) && count.Items > MaxValueItems {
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
func (v Value) Content() Value {
	if blob, isBlob := v.Blob(); isBlob {
		return Value{Ref: &Ref{ID: blob.Ref, Size: blob.Size}}
	}
	return v
}

// Text loads the value as a template shows it: see [codec.Text]. A blob gives its content, or [codec.ErrNotText].
func (v Value) Text(load Loader) (string, error) {
	plain, err := v.Content().Load(load)
	if err != nil {
		return "", err
	}
	text := codec.Text(plain)
	if !utf8.ValidString(text) {
		return "", codec.ErrNotText
	}
	return text, nil
}

func (l Log) load(load Loader, afford func(int64) error) (any, error) {
	if err := afford(codec.Shape{Items: uint64(max(l.Count, 0))}.Weight()); err != nil {
		return nil, err
	}
	packed, err := l.Items(load)
	if err != nil {
		return nil, err
	}
	var nested codec.Shape
	for _, item := range packed {
		nested.AddPacked(item)
	}
	if err := afford(nested.Weight()); err != nil {
		return nil, err
	}
	items, err := unpackAll[any](packed)
	if err != nil || !l.Merge {
		return items, err
	}
	union := map[string]any{}
	for _, item := range items {
		patch, _ := item.(map[string]any)
		maps.Copy(union, patch)
	}
	return union, nil
}

// Size is about how many bytes the value takes when it is loaded.
func (v Value) Size() int64 {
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

// EncodeMsgpack implements [msgpack.CustomEncoder]. The library's omitempty would drop false, 0 and "".
func (v Value) EncodeMsgpack(e *msgpack.Encoder) error {
	key, held := "v", v.Inline
	if v.Ref != nil {
		key, held = "ref", v.Ref
	} else if v.Log != nil {
		key, held = "log", v.Log
	}
	return errors.Join(e.EncodeMapLen(1), e.EncodeString(key), e.Encode(held))
}

// DecodeMsgpack implements [msgpack.CustomDecoder].
func (v *Value) DecodeMsgpack(d *msgpack.Decoder) error {
	errShape := errors.New(`a value is a map with one key: "v", "ref" or "log"`)
	if n, err := d.DecodeMapLen(); err != nil || n != 1 {
		return errShape
	}
	key, err := d.DecodeString()
	if err != nil {
		return errShape
	}
	*v = Value{}
	switch key {
	case "v":
		v.Inline, err = codec.DecodePlain(d)
		return err
	case "ref":
		return d.Decode(&v.Ref)
	case "log":
		return d.Decode(&v.Log)
	}
	return errShape
}

// DecodeMsgpack implements [msgpack.CustomDecoder]. The library would give a null item as no bytes at all.
func (l *Log) DecodeMsgpack(d *msgpack.Decoder) error {
	type fields Log
	err := d.Decode((*fields)(l))
	for i, item := range l.Tail {
		if len(item) == 0 {
			l.Tail[i] = msgpack.RawMessage{msgpcode.Nil}
		}
	}
	return err
}
