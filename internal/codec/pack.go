package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Packed is one value as MessagePack.
type Packed = msgpack.RawMessage

const maxPooledBytes = 1000 << 10

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Pack encodes one of Stagebell's own types, or a plain value, as MessagePack. Equal plain values
// give equal bytes. Anything else is a programming error, and panics.
func Pack(v any) []byte {
	buffer := buffers.Get().(*bytes.Buffer)
	buffer.Reset()
	e := msgpack.GetEncoder()
	defer msgpack.PutEncoder(e)
	e.Reset(buffer)
	e.SetCustomStructTag("json")
	e.SetSortMapKeys(true)
	e.UseCompactInts(true)
	if err := e.Encode(v); err != nil {
		panic(fmt.Sprintf("codec: cannot pack %T: %v", v, err))
	}
	if buffer.Cap() > maxPooledBytes {
		return buffer.Bytes()
	}
	defer buffers.Put(buffer)
	return slices.Clone(buffer.Bytes())
}

// Unpack decodes MessagePack from anyone: time and memory are bounded by the size of data.
// An *any receives a plain value, except that its strings may hold any bytes.
func Unpack(data []byte, v any) (err error) {
	if err := checkPacked(data); err != nil {
		return err
	}
	d := msgpack.GetDecoder()
	defer msgpack.PutDecoder(d)
	d.Reset(bytes.NewReader(data))
	d.SetCustomStructTag("json")
	if out, ok := v.(*any); ok {
		*out, err = decodePlain(d, 0)
		return err
	}
	return d.Decode(v)
}

// Without returns a packed map that has nil for some keys, which spares decoding their values. What is no whole map
// is returned as it is.
func Without(data []byte, keys ...string) []byte {
	var pairs uint64
	var rest []byte
	switch {
	case len(data) > 0 && msgpcode.IsFixedMap(data[0]):
		pairs, rest = uint64(data[0]&msgpcode.FixedMapMask), data[1:]
	case len(data) > 0 && data[0] == msgpcode.Map16:
		pairs, rest = declared(data[1:], 2)
	}
	less := append(make([]byte, 0, len(data)), data[:len(data)-len(rest)]...)
	for ; pairs > 0; pairs-- {
		var shape Shape
		value, errKey := skipPacked(rest, 1, &shape)
		next, err := skipPacked(value, 1, &shape)
		if errKey != nil || err != nil {
			return data
		}
		if key := rest[:len(rest)-len(value)]; slices.Contains(keys, string(key[1:])) {
			less = append(append(less, key...), msgpcode.Nil)
		} else {
			less = append(less, rest[:len(rest)-len(next)]...)
		}
		rest = next
	}
	return append(less, rest...)
}

// DecodePlain reads a plain value in a decoder that [Unpack] has made.
func DecodePlain(d *msgpack.Decoder) (any, error) { return decodePlain(d, 0) }

func decodePlain(d *msgpack.Decoder, depth int) (any, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	code, err := d.PeekCode()
	switch {
	case err != nil:
		return nil, err
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		return decodeList(d, depth)
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		return decodeMap(d, depth)
	}
	v, err := d.DecodeInterfaceLoose()
	if n, unsigned := v.(uint64); unsigned {
		if n > math.MaxInt64 {
			return nil, fmt.Errorf("the integer %d does not fit in 64 signed bits", n)
		}
		return int64(n), err
	}
	if _, float := v.(float64); float && err == nil {
		return plain(v, depth) // which refuses NaN and infinities
	}
	return v, err
}

func decodeList(d *msgpack.Decoder, depth int) (any, error) {
	n, err := d.DecodeArrayLen()
	list := make([]any, n)
	for i := 0; i < n && err == nil; i++ {
		list[i], err = decodePlain(d, depth+1)
	}
	return list, err
}

func decodeMap(d *msgpack.Decoder, depth int) (any, error) {
	n, err := d.DecodeMapLen()
	entries := make(map[string]any, n)
	for i := 0; i < n && err == nil; i++ {
		var key string
		if key, err = d.DecodeString(); err == nil {
			entries[key], err = decodePlain(d, depth+1)
		}
	}
	return entries, err
}

var errMalformed = errors.New("it is not one whole MessagePack value")

// checkPacked walks data without allocating. The decoder trusts declared lengths and recurses without
// bound, so it sees only data whose every declared item is really there, at a sane depth.
func checkPacked(data []byte) error {
	rest, err := skipPacked(data, 0, new(Shape))
	if err == nil && len(rest) > 0 {
		return errMalformed
	}
	return err
}

// envelopeDepth is room for the structs and wrappers around a user's value.
const envelopeDepth = 16

func skipPacked(data []byte, depth int, count *Shape) (rest []byte, err error) {
	if depth > MaxDepth+envelopeDepth {
		return nil, errTooDeep
	}
	if len(data) == 0 {
		return nil, errMalformed
	}
	code, rest := data[0], data[1:]
	var size, items, pairs uint64
	switch {
	case msgpcode.IsFixedNum(code), code == msgpcode.Nil, code == msgpcode.False, code == msgpcode.True:
	case msgpcode.IsFixedString(code):
		size = uint64(code & msgpcode.FixedStrMask)
	case msgpcode.IsFixedArray(code):
		items = uint64(code & msgpcode.FixedArrayMask)
	case msgpcode.IsFixedMap(code):
		pairs = uint64(code & msgpcode.FixedMapMask)
	case code >= msgpcode.Float && code <= msgpcode.Int64:
		size = 1 << (code & 3)
	case code >= msgpcode.Bin8 && code <= msgpcode.Bin32:
		size, rest = declared(rest, 1<<(code-msgpcode.Bin8))
	case code >= msgpcode.Str8 && code <= msgpcode.Str32:
		size, rest = declared(rest, 1<<(code-msgpcode.Str8))
	case code == msgpcode.Array16, code == msgpcode.Array32:
		items, rest = declared(rest, 2<<(code-msgpcode.Array16))
	case code == msgpcode.Map16, code == msgpcode.Map32:
		pairs, rest = declared(rest, 2<<(code-msgpcode.Map16))
	default:
		return nil, errors.New("MessagePack extension types are not allowed")
	}
	count.Items += items + pairs
	if msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32 {
		count.maps++
	}
	items += 2 * pairs
	if size+items > uint64(len(rest)) {
		return nil, errMalformed
	}
	for rest = rest[size:]; items > 0 && err == nil; items-- {
		rest, err = skipPacked(rest, depth+1, count)
	}
	return rest, err
}

// declared reads a big-endian length of the given width. A cut one reads as more than there is.
func declared(data []byte, width int) (n uint64, rest []byte) {
	if len(data) < width {
		return 1, nil
	}
	for _, b := range data[:width] {
		n = n<<8 | uint64(b)
	}
	return n, data[width:]
}
