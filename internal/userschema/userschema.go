// Package userschema compiles the JSON Schemas that users write: of fields, of tools' arguments and of models' answers.
package userschema

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A schema has no address of its own. The library's errors name this location, and what the schema refers to under base.
const (
	base     = "stagebell:///"
	location = base + "schema"
)

// Compile follows no reference out of the schema itself. It also returns the text as a value, if it is JSON. Its error is
// for the schema's author.
func Compile(text []byte) (schema *jsonschema.Schema, document any, err error) {
	if document, err = jsonschema.UnmarshalJSON(bytes.NewReader(text)); err != nil {
		return nil, nil, err
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err = c.AddResource(location, document); err == nil {
		schema, err = c.Compile(location)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = Faults("schema", document, invalid.Err)
	} else if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		err = fmt.Errorf("it refers to %s, and nothing outside it is loaded: put that part under $defs", strings.TrimPrefix(outside.URL, base))
	}
	if err != nil {
		return nil, document, errors.New(strings.ReplaceAll(err.Error(), location, ""))
	}
	return schema, document, nil
}
