package machine

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/userschema"
	"github.com/stagebell/stagebell/schemas"
)

func (u *unit) declareField(entry *spec.Named[spec.FieldSpec]) *compiled.Field {
	decl := &entry.Value
	u.check(&entry.Name, naming.Check("field name", entry.Name))
	f := &compiled.Field{
		Field: schemas.Field{Name: entry.Name, Type: decl.Type, Values: decl.Values, Description: decl.Description},
		Input: decl.Input, Private: decl.Private, Index: decl.Index,
	}
	indexable := []schemas.Type{"", schemas.TypeString, schemas.TypeEnum, schemas.TypeBool, schemas.TypeInt}
	if f.Index && !slices.Contains(indexable, f.Type) {
		u.Errorf(&decl.Index, "a field of type %s cannot be indexed: only a string, enum, bool or int can", f.Type)
	}
	if f.Index && slices.Contains([]string{schemas.ByMachine, schemas.ByAgent, schemas.ByDay}, f.Name) {
		u.Warnf(&entry.Name, "`stagebell usage --by %[1]s` means each run's %[1]s, never this field: to add up by the field, rename it", f.Name)
	}
	// A field whose type is in doubt takes anything, so that its uses add no findings.
	if f.Type == "" || f.Type == schemas.TypeEnum && !u.enumValues(decl) {
		f.Type, f.Values = schemas.TypeJSON, nil
	}
	if schema := u.schema(&decl.Schema); schema != nil {
		f.Schema, f.MayGrow, f.Shape = string(decl.Schema), userschema.GrowthOf(schema, decl.Schema).Allows, shapeOf(schema)
		f.Validate = func(value any) error {
			if value == nil {
				return nil
			}
			return userschema.Faults(f.Name, value, schema.Validate(value))
		}
	}
	if value, ok := u.literal(&decl.Default, f); ok {
		f.Default = u.fit(&decl.Default, f, value)
	}
	return f
}

func (u *unit) enumValues(decl *spec.FieldSpec) bool {
	if len(decl.Values) == 0 {
		u.need(decl, &decl.Values, "an enum needs its values: add values: [a, b]")
	}
	seen := map[string]bool{}
	for i, value := range decl.Values {
		if value == "" || value != strings.TrimSpace(value) {
			u.Errorf(&decl.Values[i], "the value %q could never be written, since answers are trimmed and blank is absent: change it", value)
		} else if seen[value] {
			u.Errorf(&decl.Values[i], "the value %q is listed twice: remove one", value)
		}
		seen[value] = true
	}
	return len(decl.Values) > 0 && !u.Damaged(&decl.Values)
}

// fit returns a literal as the field stores it, or reports why it cannot.
func (u *unit) fit(at *any, f *compiled.Field, value any) any {
	fitted, err := fieldtype.Fit(f.Field, value)
	if text, isText := value.(string); err != nil && isText && f.Type == schemas.TypeEnum {
		if guess := u.Nearest(text, f.Values); guess != "" {
			err = fmt.Errorf("%w: %s", err, decode.Advice(guess, nil))
		}
	}
	if err == nil && f.Validate != nil {
		err = f.Validate(fitted)
	}
	u.check(at, err)
	return fitted
}

// schema compiles a JSON Schema, if one was written. It follows no reference out of the schema itself.
func (u *unit) schema(at *json.RawMessage) *jsonschema.Schema {
	if *at == nil || u.Damaged(at) {
		return nil
	}
	schema, document, err := userschema.Compile(*at)
	if err != nil {
		u.Errorf(at, "this is no valid JSON Schema: %v", err)
		return nil
	}
	for _, word := range unknownKeywords(document) {
		advice := "to describe a member, put it under properties"
		if guess := u.Nearest(word, keywords); guess != "" {
			advice = decode.Advice(guess, nil)
		}
		u.Warnf(at, "%q is ignored, since JSON Schema has no such keyword: %s", codec.Cut(word, 80), advice)
	}
	return schema
}
