package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Structs are read by the rules of encoding/json, but with its successor, which takes a third of the time over long text.
var (
	knownKeys = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
		jsonv2.UnmarshalFromFunc(keepDigits),
		jsonv2.UnmarshalFunc(func(data []byte, n *json.Number) error { return json.Unmarshal(data, n) }),
	)))
	onlyKnownKeys = jsonv2.JoinOptions(knownKeys, jsonv2.RejectUnknownMembers(true))
	ownReply      = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
)

func keepDigits(d *jsontext.Decoder, v *any) error {
	if d.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	digits, err := d.ReadValue()
	*v = json.Number(digits)
	return err
}

// DecodeJSON reads exactly one JSON value into v, and refuses keys that v does not have. Numbers
// that land in an `any` are [json.Number]: pass them through [Plain].
func DecodeJSON(data []byte, v any) error { return decodeJSON(data, v, onlyKnownKeys) }

// DecodeKnownKeys is [DecodeJSON] that passes over the keys which v does not have.
func DecodeKnownKeys(data []byte, v any) error { return decodeJSON(data, v, knownKeys) }

var (
	errEmpty = errors.New("it is empty")
	errMore  = errors.New("there is more after the JSON value")
)

func decodeJSON(data []byte, v any, options jsonv2.Options) error {
	data, err := textOf(data)
	if err != nil {
		return err
	}
	err = jsonv2.Unmarshal(data, v, options)
	if syntax, is := errors.AsType[*jsonv1.SyntaxError](err); is && strings.HasSuffix(syntax.Error(), "after top-level value") {
		return errMore
	}
	return err
}

// decodeValue is [DecodeJSON] into an `any`. Over many small items, encoding/json is twice as quick at that.
func decodeValue(data []byte) (v any, err error) {
	if len(data) > MaxItems && shapeOfJSON(data).Items > MaxItems {
		return nil, ErrTooManyItems
	}
	if data, err = textOf(data); err != nil {
		return nil, err
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		return nil, err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return nil, errMore
	}
	return v, nil
}

func textOf(data []byte) ([]byte, error) {
	if !utf8.Valid(data) {
		return nil, ErrNotText
	}
	if data = Unmarked(data); len(bytes.TrimLeft(data, " \t\r\n")) == 0 {
		return nil, errEmpty
	}
	return data, nil
}

// DecodeReply is [json.Unmarshal] for what a coordinator or its server has written. It reads that once, where
// the others first check all of it.
func DecodeReply(data []byte, v any) error { return jsonv2.Unmarshal(data, v, ownReply) }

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
