package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

var kinds = map[reflect.Kind]string{
	reflect.String: "a string", reflect.Int: "a whole number", reflect.Float64: "a number", reflect.Bool: "true or false", reflect.Map: "an object",
}

// Misfit words an error of [DecodeJSON] about the type of an object, which whole names, or of a member, without Go's
// names for types. It returns "" for any other error.
func Misfit(err error, whole string) string {
	misfit, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return ""
	case misfit.Field == "":
		return fmt.Sprintf("%s must be a JSON object, not a JSON %s", whole, misfit.Value)
	case kinds[misfit.Type.Kind()] == "":
		return fmt.Sprintf("%s cannot be the JSON %s", misfit.Field, Cut(misfit.Value, 40))
	}
	return fmt.Sprintf("%s must be %s, not the JSON %s", misfit.Field, kinds[misfit.Type.Kind()], Cut(misfit.Value, 40))
}
