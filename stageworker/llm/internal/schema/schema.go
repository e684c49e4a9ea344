// Package schema validates what a model writes, in words that the model can act on.
package schema

import (
	"errors"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/userschema"
)

// Schema is a compiled JSON Schema. A nil one takes any value.
type Schema struct {
	*userschema.Growth
	compiled *jsonschema.Schema
}

// The same few schemas arrive with every summon, and with every listing of an MCP server.
var known, _ = lru.New[string, *Schema](1024)

// Compile follows no reference out of the schema itself. No text gives nil.
func Compile(text []byte) (*Schema, error) {
	if s, ok := known.Get(string(text)); ok || len(text) == 0 {
		return s, nil
	}
	compiled, _, err := userschema.Compile(text)
	if err != nil {
		return nil, err
	}
	s := &Schema{userschema.GrowthOf(compiled, text), compiled}
	known.Add(string(text), s)
	return s, nil
}

// Validate lists the faults of a plain value, each with its place as a JSON pointer.
func (s *Schema) Validate(v any) error {
	if s == nil {
		return nil
	}
	err := s.compiled.Validate(v)
	if err == nil {
		return nil
	}
	// The first line names only the schema's made-up address.
	_, faults, _ := strings.Cut(err.Error(), "\n- ")
	return errors.New(codec.Cut(strings.ReplaceAll(faults, "\n- ", "; "), 2000))
}
