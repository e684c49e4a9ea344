package compiled

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/userschema"
)

// Validator is [Field.Validate] for a schema that comes with a question, and so is not checked with a definition.
func Validator(name, schema string) (func(value any) error, error) {
	checked, _, err := userschema.Compile([]byte(schema))
	if err != nil {
		return nil, fmt.Errorf("its schema is no valid JSON Schema: %w", err)
	}
	return func(value any) error { return userschema.Faults(name, value, checked.Validate(value)) }, nil
}
