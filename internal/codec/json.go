package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

func decodeValue(data []byte) (v any, err error) {
	if len(data) > MaxItems && shapeOfJSON(data).Items > MaxItems {
		return nil, ErrTooManyItems
	}
	err = DecodeJSON(data, &v)
	return v, err
}

// DecodeJSON reads exactly one JSON value into v, and refuses keys that v does not have. Numbers
// that land in an `any` are [json.Number]: pass them through [Plain].
func DecodeJSON(data []byte, v any) error { return decodeJSON(data, v, true) }

// DecodeKnownKeys is [DecodeJSON] that passes over the keys which v does not have.
func DecodeKnownKeys(data []byte, v any) error { return decodeJSON(data, v, false) }

func decodeJSON(data []byte, v any, strict bool) error {
	if !utf8.Valid(data) {
		return ErrNotText
	}
	d := json.NewDecoder(bytes.NewReader(Unmarked(data)))
	d.UseNumber()
	if strict {
		d.DisallowUnknownFields()
	}
	if err := d.Decode(v); err != nil {
		if errors.Is(err, io.EOF) {
			return errors.New("it is empty")
		}
		return err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the JSON value")
	}
	return nil
}

// Marshal writes JSON on one line, with map keys in order and nothing escaped for HTML.
func Marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

// JSON is [Marshal] for a plain value, with which it cannot fail.
func JSON(v any) string {
	data, err := Marshal(v)
	if err != nil {
		return fmt.Sprint(v)
	}
	return string(data)
}
