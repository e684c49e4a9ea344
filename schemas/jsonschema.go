package schemas

import _ "embed" // for DefinitionSchema

//go:generate go run ./internal/generate

// DefinitionSchema is the JSON Schema of a definition file, for editors.
//
//go:embed definition.schema.json
var DefinitionSchema string
