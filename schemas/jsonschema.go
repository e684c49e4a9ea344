package schemas

import _ "embed" // for the schemas

//go:generate go run ./internal/generate

// DefinitionSchema is the JSON Schema of a definition file, for editors.
//
//go:embed definition.schema.json
var DefinitionSchema string

// TestSchema is the same for a *.test.yaml.
//
//go:embed test.schema.json
var TestSchema string
