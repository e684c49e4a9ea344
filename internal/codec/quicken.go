package codec

import (
	"bytes"
	"cmp"
	"encoding"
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
// It is called from init functions, and for a struct's parts before the struct.
func Quicken(structs ...any) {
	for _, v := range structs {
		t := reflect.TypeOf(v)
		encode := structEncoder(t)
		quickened[t] = encode
		msgpack.Register(v, func(e *msgpack.Encoder, v reflect.Value) error {
			if !v.CanAddr() {
				held := reflect.New(t).Elem()
				held.Set(v)
				v = held
			}
			return encode(e, unsafe.Pointer(v.UnsafeAddr()))
		}, nil)
	}
}

// encoder writes the value at an address. Fields are read by their offsets, since most are zero, and reflection takes
// ten times as long to say so.
type encoder func(e *msgpack.Encoder, at unsafe.Pointer) error

var quickened = map[reflect.Type]encoder{}

type field struct {
	offset   uintptr
	kind     reflect.Kind
	optional bool
	key      []byte // packed
	zero     []byte
	of       reflect.Type
	encode   encoder
}

func structEncoder(t reflect.Type) encoder {
	if t.NumField() > 64 {
		panic("codec: " + t.String() + " has more fields than the encoder has bits")
	}
	fields := make([]field, t.NumField())
	for i := range fields {
		f := t.Field(i)
		tag := strings.Split(cmp.Or(f.Tag.Get("msgpack"), f.Tag.Get("json")), ",")
		if f.Anonymous || tag[0] == "" || tag[0] == "-" {
			panic("codec: " + t.String() + "." + f.Name + " has no key of its own")
		}
		fields[i] = field{f.Offset, f.Type.Kind(), slices.Contains(tag[1:], "omitempty"), Pack(tag[0]), make([]byte, f.Type.Size()), f.Type, encoderOf(f.Type)}
	}
	return func(e *msgpack.Encoder, base unsafe.Pointer) error {
		var present uint64
		for i := range fields {
			f, filled := &fields[i], false
			switch at := unsafe.Add(base, f.offset); f.kind {
			case reflect.String:
				filled = *(*string)(at) != ""
			case reflect.Slice:
				filled = len(*(*[]struct{})(at)) > 0
			case reflect.Int:
				filled = *(*int)(at) != 0
			case reflect.Int64:
				filled = *(*int64)(at) != 0
			case reflect.Bool:
				filled = *(*bool)(at)
			case reflect.Pointer:
				filled = *(*unsafe.Pointer)(at) != nil
			default:
				filled = !bytes.Equal(unsafe.Slice((*byte)(at), len(f.zero)), f.zero) && !empty(reflect.NewAt(f.of, at).Elem())
			}
			if filled || !f.optional {
				present |= 1 << i
			}
		}
		err := e.EncodeMapLen(bits.OnesCount64(present))
		for ; present != 0 && err == nil; present &= present - 1 {
			f := &fields[bits.TrailingZeros64(present)]
			if _, err = e.Writer().Write(f.key); err == nil {
				err = f.encode(e, unsafe.Add(base, f.offset))
			}
		}
		return err
	}
}

func encoderOf(t reflect.Type) encoder {
	switch kind := t.Kind(); {
	case quickened[t] != nil:
		return quickened[t]
	case t == reflect.TypeFor[Packed]():
		return func(e *msgpack.Encoder, at unsafe.Pointer) error { return (*Packed)(at).EncodeMsgpack(e) }
	case kind != reflect.Pointer && reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()): // left to the library
	case kind == reflect.String:
		return func(e *msgpack.Encoder, at unsafe.Pointer) error { return e.EncodeString(*(*string)(at)) }
	case kind == reflect.Int:
		return func(e *msgpack.Encoder, at unsafe.Pointer) error { return e.EncodeInt(int64(*(*int)(at))) }
	case kind == reflect.Int64:
		return func(e *msgpack.Encoder, at unsafe.Pointer) error { return e.EncodeInt(*(*int64)(at)) }
	case kind == reflect.Pointer:
		return pointerEncoder(encoderOf(t.Elem()))
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		return sliceEncoder(encoderOf(t.Elem()), t.Elem().Size())
	case kind == reflect.Struct && t.Implements(reflect.TypeFor[msgpack.CustomEncoder]()): // the library would copy it
		return func(e *msgpack.Encoder, at unsafe.Pointer) error {
			return reflect.NewAt(t, at).Interface().(msgpack.CustomEncoder).EncodeMsgpack(e)
		}
	}
	return func(e *msgpack.Encoder, at unsafe.Pointer) error { return e.EncodeValue(reflect.NewAt(t, at).Elem()) }
}

func pointerEncoder(target encoder) encoder {
	return func(e *msgpack.Encoder, at unsafe.Pointer) error {
		if at = *(*unsafe.Pointer)(at); at == nil {
			return e.EncodeNil()
		}
		return target(e, at)
	}
}

func sliceEncoder(item encoder, size uintptr) encoder {
	return func(e *msgpack.Encoder, at unsafe.Pointer) error {
		items := *(*[]struct{})(at) // every slice has the same header
		if items == nil {
			return e.EncodeNil()
		}
		err := e.EncodeArrayLen(len(items))
		for i := 0; i < len(items) && err == nil; i++ {
			err = item(e, unsafe.Add(unsafe.Pointer(unsafe.SliceData(items)), uintptr(i)*size))
		}
		return err
	}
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
