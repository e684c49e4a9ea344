// Package fieldtype holds the rules by which text and values become those of a context field.
package fieldtype

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Collects reports whether a write adds to the field, where for other types it replaces.
func Collects(t schemas.Type) bool { return t == schemas.TypeList || t == schemas.TypeMap }

// Read turns text into a value of the field's type. Blank text gives nil. A blob takes any bytes.
func Read(f schemas.Field, text string) (any, error) {
	if f.Type == schemas.TypeBlob {
		return Fit(f, text)
	}
	if !utf8.ValidString(text) {
		return nil, fmt.Errorf("field %s: %w", f.Name, codec.ErrNotText)
	}
	text = codec.Unmarked(text)
	if f.Type == schemas.TypeString {
		return Fit(f, text)
	}
	trimmed := strings.TrimSpace(text)
	if trimmed == "" || f.Type == schemas.TypeEnum {
		return Fit(f, trimmed)
	}
	if f.Type == schemas.TypeBool {
		switch strings.ToLower(trimmed) {
		case "true", "yes":
			return true, nil
		case "false", "no":
			return false, nil
		}
		return nil, misfit(f, text)
	}
	v, err := codec.ParseJSON([]byte(trimmed))
	if _, isList := v.([]any); f.Type == schemas.TypeList && !isList {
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
		if f.Type == schemas.TypeMap || f.Type == schemas.TypeJSON || validJSON(trimmed) {
			return nil, fmt.Errorf("%w: %w", misfit(f, text), err)
		}
		return nil, misfit(f, text)
	}
	return Fit(f, v)
}

// meantAsArray matches text that nobody means as one item: it opens an array of objects or of strings, in
// any quotes and perhaps in a Markdown fence, or it has nothing but brackets, numbers and commas.
var meantAsArray = regexp.MustCompile(`^(\x60{3}\w*\s*)?\[[\[\s\p{Zs}]*(["'“”„‘’{]|[-\d.]+\s*,[-\d.,\s\[\]]*(\x60{3})?$)`)

func validJSON(text string) bool { return json.Valid([]byte(text)) }

// Fit returns a plain value in the form that the field stores, or says why it does not fit.
// It does not apply the field's schema. Null and blank text give nil for every type, and an empty list or map for its own.
func Fit(f schemas.Field, v any) (any, error) {
	text, isText := v.(string)
	if f.Type == schemas.TypeBlob && text != "" {
		return text, nil
	}
	if v == nil || isText && codec.Blank(text) {
		return nil, nil
	}
	fitted, ok := convert(f, v)
	if !ok {
		return nil, misfit(f, v)
	}
	if codec.Blank(fitted) {
		return nil, nil
	}
	return fitted, nil
}

func convert(f schemas.Field, v any) (any, bool) {
	if f.Type == schemas.TypeJSON {
		return v, true
	}
	switch v := v.(type) {
	case string:
		if f.Type == schemas.TypeEnum {
			return enumValue(f, strings.TrimSpace(v))
		}
		return v, f.Type == schemas.TypeString
	case bool:
		return v, f.Type == schemas.TypeBool
	case int64:
		if f.Type == schemas.TypeNumber {
			// A large number is written with its fewest digits and then zeros, and must read back.
			return float64(v), float64(v) < 1<<63 && int64(float64(v)) == v || codec.JSON(float64(v)) == codec.JSON(v)
		}
		return v, f.Type == schemas.TypeInt
	case float64:
		if f.Type == schemas.TypeInt {
			// From 2^53 on, a float may already have been rounded.
			return int64(v), v == math.Trunc(v) && math.Abs(v) < 1<<53
		}
		return v, f.Type == schemas.TypeNumber
	case []any:
		return v, f.Type == schemas.TypeList
	case map[string]any:
		return v, f.Type == schemas.TypeMap
	}
	return nil, false
}

func enumValue(f schemas.Field, text string) (string, bool) {
	i := slices.Index(f.Values, text)
	if i < 0 {
		i = slices.IndexFunc(f.Values, func(value string) bool { return strings.EqualFold(value, text) })
	}
	if i < 0 {
		return "", false
	}
	return f.Values[i], true
}

func misfit(f schemas.Field, v any) error {
	want := map[schemas.Type]string{
		schemas.TypeString: "a string", schemas.TypeBool: "true or false", schemas.TypeInt: "a whole number of at most 64 bits",
		schemas.TypeNumber: "a number", schemas.TypeList: "a list", schemas.TypeMap: "a JSON object", schemas.TypeJSON: "JSON",
		schemas.TypeBlob: "bytes or text", schemas.TypeEnum: "one of " + strings.Join(f.Values, ", "),
	}[f.Type]
	switch v := v.(type) {
	case int64:
		if f.Type == schemas.TypeNumber {
			return fmt.Errorf("field %s is a number, which would round %d: declare it as an int", f.Name, v)
		}
	case string:
		return fmt.Errorf("field %s takes %s, not %q", f.Name, want, codec.Cut(v, 80))
	}
	return fmt.Errorf("field %s takes %s, not %s", f.Name, want, codec.Cut(codec.JSON(v), 80))
}
