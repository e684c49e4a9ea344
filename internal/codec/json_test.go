package codec_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
)

type order struct {
	Name   string          `json:"name"`
	Count  int             `json:"count"`
	Price  json.Number     `json:"price"`
	Quoted int             `json:"quoted,string"`
	Extra  any             `json:"extra"`
	Raw    json.RawMessage `json:"raw"`
	Lines  []*order        `json:"lines"`
	Tags   map[string]any  `json:"tags"`
	Photo  []byte          `json:"photo"`
}

// Users' own types are decoded by it, and they count on the rules of encoding/json.
func FuzzDecodeJSON(f *testing.F) {
	for _, seed := range []string{
		`{"name": "a\ud800\n", "COUNT": 3, "price": 1.50, "extra": [1e3, {"n": 12345678901234567890}], "raw": [1, 2], "quoted": "7"}`,
		`{"price": "2.5", "tags": {"a": 1, "a": {"b": null}}, "lines": [null, {"name": null}], "photo": "aGk=", "other": 1}`,
		`{"price": "cheap"}`, `{"price": null, "extra": null, "raw": null}`, `{"count": 1.5}`, `{"name": 1}`, `{} {}`, `{"name": "a"`, `[]`, ` `, `null`,
		`{"extra": {"a": 1}, "extra": {"b": 2}}`, `{"extra": 1, "extra": "a"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if !utf8.Valid(data) || bytes.HasPrefix(data, []byte(codec.ByteOrderMark)) {
			return
		}
		for strict, decode := range map[bool]func([]byte, any) error{true: codec.DecodeJSON, false: codec.DecodeKnownKeys} {
			for _, pair := range [][2]any{{new(order), new(order)}, {new(any), new(any)}} {
				standard := json.NewDecoder(bytes.NewReader(data))
				standard.UseNumber()
				if strict {
					standard.DisallowUnknownFields()
				}
				taken := standard.Decode(pair[1]) == nil && json.Valid(data)
				if err := decode(data, pair[0]); (err == nil) != taken || taken && !reflect.DeepEqual(pair[0], pair[1]) {
					t.Fatalf("%s gives %+v and %v, where encoding/json gives %+v and takes it: %v", data, pair[0], err, pair[1], taken)
				}
			}
		}
	})
}
