// Package userschema compiles the JSON Schemas that users write: of fields, of tools' arguments and of models' answers.
package userschema

import (
	"bytes"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A schema has no address of its own. The library's errors name this one, and what the schema refers to under Base.
const (
	Base     = "stagebell:///"
	Location = Base + "schema"
)

// Compile follows no reference out of the schema itself. It also returns the text as a value, if it is JSON.
func Compile(text []byte) (schema *jsonschema.Schema, document any, err error) {
	if document, err = jsonschema.UnmarshalJSON(bytes.NewReader(text)); err != nil {
		return nil, nil, err
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err := c.AddResource(Location, document); err != nil {
		return nil, document, err
	}
	schema, err = c.Compile(Location)
	return schema, document, err
}
