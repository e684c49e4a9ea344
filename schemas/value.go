package schemas

import (
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/stagebell/stagebell/internal/codec"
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
	// Name and MediaType are as in [Blob].
	Name      string `json:"name,omitempty"`
	MediaType string `json:"mediaType,omitempty"`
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
	Prev *Ref                 `json:"prev,omitempty"`
	Tail []msgpack.RawMessage `json:"tail,omitempty"`
	// Merge means that the items are maps, and the value is their union; later keys win.
	Merge bool `json:"merge,omitempty"`
}

// IsZero lets encoders leave out an empty log.
func (l Log) IsZero() bool { return l.Count == 0 }

// ErrNoValue reports a reference to something that is not stored, or not whole.
var ErrNoValue = errors.New("no such stored value")

// ErrValueTooLarge reports a value past [MaxValueBytes].
var ErrValueTooLarge = fmt.Errorf("the value is larger than the limit of %d MiB (a blob field holds up to %d GiB)",
	MaxValueBytes>>20, MaxBlobBytes>>30)

// ErrBlobTooLarge reports a blob past [MaxBlobBytes].
var ErrBlobTooLarge = fmt.Errorf("the blob is larger than the limit of %d GiB", MaxBlobBytes>>30)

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
