package schemas

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
)

// Type is the type of a context field.
type Type string

// The field types.
const (
	TypeString Type = "string"
	TypeEnum   Type = "enum"
	TypeBool   Type = "bool"
	TypeInt    Type = "int"
	TypeNumber Type = "number"
	TypeList   Type = "list"
	TypeMap    Type = "map"
	TypeJSON   Type = "json"
	TypeBlob   Type = "blob"
)

// Collects reports whether a write adds to the field, where for other types it replaces.
func (t Type) Collects() bool { return t == TypeList || t == TypeMap }

// Field describes a context field to whoever is to write it.
type Field struct {
	Name        string   `json:"name"`
	Type        Type     `json:"type"`
	Values      []string `json:"values,omitempty"` // of an enum
	Description string   `json:"description,omitempty"`
	// Schema is the field's JSON Schema as JSON text, if it has one. Read and Fit do not apply it.
	Schema string `json:"schema,omitempty"`
}

// Read turns text into a value of the field's type. Blank text gives nil. A blob takes any bytes.
func (f *Field) Read(text string) (any, error) {
	if f.Type == TypeBlob {
		return f.Fit(text)
	}
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("field %s: %w", f.Name, codec.ErrNotText)
	}
	text = codec.Unmarked(text)
	if f.Type == TypeString {
		return f.Fit(text)
	}
	trimmed := strings.TrimSpace(text)
	if trimmed == "" || f.Type == TypeEnum {
		return f.Fit(trimmed)
	}
	if f.Type == TypeBool {
		switch strings.ToLower(trimmed) {
		case "true", "yes":
			return true, nil
		case "false", "no":
			return false, nil
		}
		return nil, f.misfit(text)
	}
	v, err := codec.ParseJSON([]byte(trimmed))
	if _, isList := v.([]any); f.Type == TypeList && !isList {
		if err != nil && trimmed[0] == '[' && validJSON(trimmed) {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		if err != nil && meantAsArray.MatchString(trimmed) {
			return nil, fmt.Errorf(`field %s takes a list, and %q begins like a JSON array but is none (%w): write ["a", "b"], or for one item, ["its text"]`,
				f.Name, codec.Cut(trimmed, 80), err)
		}
		return []any{text}, nil
	}
	if err != nil {
		if f.Type == TypeMap || f.Type == TypeJSON || validJSON(trimmed) {
			return nil, fmt.Errorf("%w: %w", f.misfit(text), err)
		}
		return nil, f.misfit(text)
	}
	return f.Fit(v)
}

// meantAsArray matches text that nobody means as one item: it opens an array of objects or of strings, in
// any quotes and perhaps in a Markdown fence, or it has nothing but brackets, numbers and commas.
var meantAsArray = regexp.MustCompile(`^(\x60{3}\w*\s*)?\[[\[\s\p{Zs}]*(["'“”„‘’{]|[-\d.]+\s*,[-\d.,\s\[\]]*(\x60{3})?$)`)

func validJSON(text string) bool { return json.Valid([]byte(text)) }

// Fit returns a plain value in the form that the field stores, or says why it does not fit.
// Null and blank text give nil for every type, and an empty list or map for its own.
func (f *Field) Fit(v any) (any, error) {
	text, isText := v.(string)
	if f.Type == TypeBlob && text != "" {
		return text, nil
	}
	if v == nil || isText && codec.Blank(text) {
		return nil, nil
	}
	fitted, ok := f.convert(v)
	if !ok {
		return nil, f.misfit(v)
	}
	if codec.Blank(fitted) {
		return nil, nil
	}
	return fitted, nil
}

func (f *Field) convert(v any) (any, bool) {
	if f.Type == TypeJSON {
		return v, true
	}
	switch v := v.(type) {
	case string:
		if f.Type == TypeEnum {
			return f.enumValue(strings.TrimSpace(v))
		}
		return v, f.Type == TypeString
	case bool:
		return v, f.Type == TypeBool
	case int64:
		if f.Type == TypeNumber {
			// A large number is written with its fewest digits and then zeros, and must read back.
			return float64(v), float64(v) < 1<<63 && int64(float64(v)) == v || JSON(float64(v)) == JSON(v)
		}
		return v, f.Type == TypeInt
	case float64:
		if f.Type == TypeInt {
			// From 2^53 on, a float may already have been rounded.
			return int64(v), v == math.Trunc(v) && math.Abs(v) < 1<<53
		}
		return v, f.Type == TypeNumber
	case []any:
		return v, f.Type == TypeList
	case map[string]any:
		return v, f.Type == TypeMap
	}
	return nil, false
}

func (f *Field) enumValue(text string) (string, bool) {
	i := slices.Index(f.Values, text)
	if i < 0 {
		i = slices.IndexFunc(f.Values, func(value string) bool { return strings.EqualFold(value, text) })
	}
	if i < 0 {
		return "", false
	}
	return f.Values[i], true
}

func (f *Field) misfit(v any) error {
	want := map[Type]string{
		TypeString: "a string", TypeBool: "true or false", TypeInt: "a whole number of at most 64 bits",
		TypeNumber: "a number", TypeList: "a list", TypeMap: "a JSON object", TypeJSON: "JSON",
		TypeBlob: "bytes or text", TypeEnum: "one of " + strings.Join(f.Values, ", "),
	}[f.Type]
	switch v := v.(type) {
	case int64:
		if f.Type == TypeNumber {
			return fmt.Errorf("field %s is a number, which would round %d: declare it as an int", f.Name, v)
		}
	case string:
		return fmt.Errorf("field %s takes %s, not %q", f.Name, want, codec.Cut(v, 80))
	}
	return fmt.Errorf("field %s takes %s, not %s", f.Name, want, codec.Cut(JSON(v), 80))
}

// Blob is how expressions, agents and clients see a blob field.
type Blob struct {
	Ref  string `json:"ref"`
	Size int64  `json:"size"`
}

// Plain returns the blob as the plain value {ref, size}.
func (b Blob) Plain() map[string]any { return map[string]any{"ref": b.Ref, "size": b.Size} }

// BlobOf is the inverse of [Blob.Plain].
func BlobOf(v any) (Blob, bool) {
	entries, _ := v.(map[string]any)
	ref, hasRef := entries["ref"].(string)
	size, hasSize := entries["size"].(int64)
	return Blob{Ref: ref, Size: size}, hasRef && hasSize && len(entries) == 2
}
