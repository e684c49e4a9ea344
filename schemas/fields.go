package schemas

import "github.com/stagebell/stagebell/internal/codec"

// Fields holds plain values by name. It keeps 64-bit integers exact when it is read from JSON.
type Fields map[string]any

// UnmarshalJSON implements [json.Unmarshaler].
func (f *Fields) UnmarshalJSON(data []byte) error {
	v, err := codec.ParseJSON(data)
	if err != nil {
		return err
	}
	entries, ok := v.(map[string]any)
	if !ok && v != nil {
		return codec.NotA[Fields](data)
	}
	*f = entries
	return nil
}

// JSON writes a value on one line, with map keys in order and nothing escaped for HTML.
func JSON(v any) string { return codec.JSON(v) }
