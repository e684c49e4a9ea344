package codec

import (
	"bytes"
	"cmp"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

// Quicken gives struct types an encoder that writes the same bytes as the library's, which allocates for every
// field that it tests for omitempty: that was the dearest part of a commit. It is for the wide structs that
// every step packs, and changes no other type. Each has at most 64 fields, all with a json tag and none embedded.
func Quicken(structs ...any) {
	for _, v := range structs {
		msgpack.Register(v, structEncoder(reflect.TypeOf(v)), nil)
	}
}

// field is read by its offset, since most are zero, and reflection takes ten times as long to say so.
type field struct {
	key      []byte // packed
	optional bool
	custom   bool
	kind     reflect.Kind
	offset   uintptr
	zero     []byte
}

func structEncoder(t reflect.Type) func(*msgpack.Encoder, reflect.Value) error {
	if t.NumField() > 64 {
		panic("codec: " + t.String() + " has more fields than the encoder has bits")
	}
	fields := make([]field, t.NumField())
	for i := range fields {
		f := t.Field(i)
		tag := strings.Split(cmp.Or(f.Tag.Get("msgpack"), f.Tag.Get("json")), ",")
		custom := f.Type.Kind() == reflect.Struct && f.Type.Implements(reflect.TypeFor[msgpack.CustomEncoder]())
		fields[i] = field{Pack(tag[0]), slices.Contains(tag[1:], "omitempty"), custom, f.Type.Kind(), f.Offset, make([]byte, f.Type.Size())}
	}
	return func(e *msgpack.Encoder, v reflect.Value) error {
		if !v.CanAddr() {
			held := reflect.New(t).Elem()
			held.Set(v)
			v = held
		}
		base := unsafe.Pointer(v.UnsafeAddr())
		var present uint64
		for i := range fields {
			if f := &fields[i]; !f.optional || !f.empty(unsafe.Add(base, f.offset), v, i) {
				present |= 1 << i
			}
		}
		err := e.EncodeMapLen(bits.OnesCount64(present))
		for ; present != 0 && err == nil; present &= present - 1 {
			i := bits.TrailingZeros64(present)
			err = fields[i].encode(e, unsafe.Add(base, fields[i].offset), v, i)
		}
		return err
	}
}

func (f *field) empty(at unsafe.Pointer, of reflect.Value, i int) bool {
	switch f.kind {
	case reflect.String:
		return *(*string)(at) == ""
	case reflect.Int:
		return *(*int)(at) == 0
	case reflect.Int64:
		return *(*int64)(at) == 0
	case reflect.Bool:
		return !*(*bool)(at)
	case reflect.Pointer:
		return *(*unsafe.Pointer)(at) == nil
	}
	return bytes.Equal(unsafe.Slice((*byte)(at), len(f.zero)), f.zero) || empty(of.Field(i))
}

func (f *field) encode(e *msgpack.Encoder, at unsafe.Pointer, of reflect.Value, i int) error {
	if _, err := e.Writer().Write(f.key); err != nil {
		return err
	}
	switch f.kind {
	case reflect.String:
		return e.EncodeString(*(*string)(at))
	case reflect.Int:
		return e.EncodeInt(int64(*(*int)(at)))
	case reflect.Int64:
		return e.EncodeInt(*(*int64)(at))
	}
	if f.custom { // the library would copy it
		return of.Field(i).Addr().Interface().(msgpack.CustomEncoder).EncodeMsgpack(e)
	}
	return e.EncodeValue(of.Field(i))
}

func empty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Map, reflect.Slice:
		return v.Len() == 0
	case reflect.Struct:
		for i := range v.NumField() {
			if !empty(v.Field(i)) {
				return false
			}
		}
		return true
	}
	return v.IsZero()
}
