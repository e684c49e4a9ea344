package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

var kinds = map[reflect.Kind]string{
	reflect.String: "a string", reflect.Int: "a whole number", reflect.Float64: "a number", reflect.Bool: "true or false", reflect.Map: "an object",
}

// Misfit words an error of [DecodeJSON] about an object for whoever sent it: briefly, and without Go's names for types.
func Misfit(err error) string {
	misfit, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return Cut(strings.TrimPrefix(err.Error(), "json: "), 200)
	case misfit.Field == "":
		return "the whole must be a JSON object, not a JSON " + misfit.Value
	case kinds[misfit.Type.Kind()] == "":
		return fmt.Sprintf("%s cannot be the JSON %s", misfit.Field, Cut(misfit.Value, 40))
	}
	return fmt.Sprintf("%s must be %s, not the JSON %s", misfit.Field, kinds[misfit.Type.Kind()], Cut(misfit.Value, 40))
}
