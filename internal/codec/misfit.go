package codec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"
)

var kinds = map[reflect.Kind]string{
	reflect.String: "a string", reflect.Bool: "true or false", reflect.Float64: "a number", reflect.Slice: "a list",
	reflect.Int: "a whole number of at most 64 bits", reflect.Int64: "a whole number of at most 64 bits", reflect.Map: "an object", reflect.Struct: "an object",
}

// NotA is the error of a type of ours that cannot read some JSON. The decoder adds the key to it, for [Misfit].
func NotA[T any](data []byte) error {
	return &json.UnmarshalTypeError{Value: Cut(string(data), 40), Type: reflect.TypeFor[T]()}
}

// Misfit words an error of [DecodeJSON] about an object for whoever sent it: briefly, and without Go's names.
func Misfit(err error) string {
	misfit, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "the JSON is cut short"
	} else if !ok {
		return Cut(strings.TrimPrefix(err.Error(), "json: "), 200)
	}
	isEmbedded := func(key string) bool { return key != "" && key[:1] != strings.ToLower(key[:1]) }
	key := strings.Join(slices.DeleteFunc(strings.Split(misfit.Field, "."), isEmbedded), ".")
	if key == "" {
		return "the whole must be a JSON object, not the JSON " + Cut(misfit.Value, 40)
	}
	wanted := kinds[misfit.Type.Kind()]
	if misfit.Type == reflect.TypeFor[time.Time]() {
		wanted = `a time such as "2030-01-31T09:00:00Z"`
	}
	return fmt.Sprintf("%s must be %s, not the JSON %s", key, cmp.Or(wanted, "of another type"), Cut(misfit.Value, 50))
}
