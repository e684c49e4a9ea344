package codec

import (
	"cmp"
	"errors"
	"math/bits"
	"reflect"
	"slices"
	"strings"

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

func structEncoder(t reflect.Type) func(*msgpack.Encoder, reflect.Value) error {
	names, optional := make([]string, t.NumField()), make([]bool, t.NumField())
	for i := range names {
		tag := strings.Split(cmp.Or(t.Field(i).Tag.Get("msgpack"), t.Field(i).Tag.Get("json")), ",")
		names[i], optional[i] = tag[0], slices.Contains(tag[1:], "omitempty")
	}
	return func(e *msgpack.Encoder, v reflect.Value) error {
		var present uint64
		for i := range names {
			if !optional[i] || !empty(v.Field(i)) {
				present |= 1 << i
			}
		}
		err := e.EncodeMapLen(bits.OnesCount64(present))
		for ; present != 0 && err == nil; present &= present - 1 {
			i := bits.TrailingZeros64(present)
			err = errors.Join(e.EncodeString(names[i]), encodeField(e, v.Field(i)))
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

func encodeField(e *msgpack.Encoder, v reflect.Value) error {
	switch v.Kind() {
	case reflect.String:
		return e.EncodeString(v.String())
	case reflect.Int, reflect.Int64:
		return e.EncodeInt(v.Int())
	}
	return e.EncodeValue(v)
}
