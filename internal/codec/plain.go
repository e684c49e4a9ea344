// Package codec reads and writes JSON and MessagePack. Both use the names in a struct's json tags.
//
// A plain value is the one form in which users' values travel and are stored: nil, bool, int64,
// a finite float64, a UTF-8 string, or []any and map[string]any of plain values.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits of a value that comes from outside.
const (
	MaxDepth = 100
	MaxItems = 5_000_000 // in its lists and maps, at any depth
)

// ErrNotText reports bytes that are not UTF-8 where text is needed.
var ErrNotText = errors.New("the text is not UTF-8 (only a blob field holds other bytes)")

var errTooDeep = fmt.Errorf("the value is nested more than %d levels deep", MaxDepth)

// ErrTooManyItems reports a value past [MaxItems].
var ErrTooManyItems = fmt.Errorf("the value has more items than the limit of %d (a string or blob field takes it as it is)", MaxItems)

// Plain returns a copy of v as a plain value. Types that are not plain already convert as they
// would to JSON.
func Plain(v any) (any, error) { return plain(v, 0) }

func plain(v any, depth int) (out any, err error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	switch v := v.(type) {
	case nil, bool, int64:
		return v, nil
	case int:
		return int64(v), nil
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, fmt.Errorf("%v is not a finite number", v)
		}
		return v, nil
	case string:
		if !utf8.ValidString(v) {
			return nil, ErrNotText
		}
		return v, nil
	case []byte:
		return plain(string(v), depth)
	case json.Number:
		return number(v)
	case json.RawMessage:
		if v != nil {
			return parseJSON(v, depth)
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			if list[i], err = plain(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	case map[string]any:
		entries := make(map[string]any, len(v))
		for key, item := range v {
			if !utf8.ValidString(key) {
				return nil, ErrNotText
			}
			if entries[key], err = plain(item, depth+1); err != nil {
				return nil, err
			}
		}
		return entries, nil
	}
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	// Marshal writes this escape for a byte that is not UTF-8, and a real U+FFFD as itself.
	if bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), []byte(`\ufffd`)) {
		return nil, ErrNotText
	}
	return parseJSON(data, depth)
}

// number keeps integers exact, and refuses one that it would have to round.
func number(n json.Number) (any, error) {
	if i, err := n.Int64(); err == nil {
		return i, nil
	}
	f, err := n.Float64()
	if err != nil {
		return nil, fmt.Errorf("the number %s is out of range", Cut(string(n), 40))
	}
	// An integer is not rounded for having .0 after it.
	if whole, fraction, _ := strings.Cut(string(n), "."); math.Abs(f) >= 1<<53 && strings.Trim(fraction, "0") == "" {
		if i, err := json.Number(whole).Int64(); err == nil {
			return i, nil
		}
	}
	if strings.ContainsAny(string(n), ".eE") {
		return f, nil // not an integer; and it may have so many digits that math/big would take minutes
	}
	if exact, whole := new(big.Int).SetString(string(n), 10); whole && JSON(f) != string(n) {
		if rounded, _ := big.NewFloat(f).Int(nil); rounded.Cmp(exact) != 0 {
			return nil, fmt.Errorf("the integer %s does not fit in 64 bits: send it as a string", Cut(string(n), 40))
		}
	}
	return f, nil
}

// ParseJSON reads one JSON value as a plain value.
func ParseJSON(data []byte) (any, error) { return parseJSON(data, 0) }

func parseJSON(data []byte, depth int) (any, error) {
	v, err := decodeValue(data)
	if err != nil {
		return nil, err
	}
	return plain(v, depth)
}

// ParseForeignJSON is [ParseJSON] for a sender that cannot be asked to write otherwise, such as another company's API.
// A number that no plain value holds becomes its text, so that no digit is lost and the rest can be read.
func ParseForeignJSON(data []byte) (any, error) {
	v, err := decodeValue(data)
	if err != nil {
		return nil, err
	}
	return plain(quoteHuge(v), 0)
}

func quoteHuge(v any) any {
	switch v := v.(type) {
	case json.Number:
		if _, err := v.Int64(); err == nil {
			break
		}
		if _, err := v.Float64(); err != nil || !strings.ContainsAny(string(v), ".eE") {
			return string(v)
		}
	case []any:
		for i, item := range v {
			v[i] = quoteHuge(item)
		}
	case map[string]any:
		for key, item := range v {
			v[key] = quoteHuge(item)
		}
	}
	return v
}

// Blank reports whether a plain value counts as absent: null, white space, an empty list or map.
func Blank(v any) bool {
	switch v := v.(type) {
	case nil:
		return true
	case string:
		return strings.TrimSpace(v) == ""
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	}
	return false
}

// Combine returns a list with more items, or a map with more keys. It changes neither, and if more is
// no list or map, returns old.
func Combine(old, more any) any {
	switch more := more.(type) {
	case []any:
		items, _ := old.([]any)
		return slices.Concat(items, more)
	case map[string]any:
		entries, _ := old.(map[string]any)
		union := make(map[string]any, len(entries)+len(more))
		maps.Copy(union, entries)
		maps.Copy(union, more)
		return union
	}
	return old
}
