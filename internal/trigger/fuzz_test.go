package trigger

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
)

func FuzzMessageBody(f *testing.F) {
	for _, seed := range []string{
		`{"id": 12345678901234567890, "sum": 1e999, "list": [null, 1.5, "\ud800"]}`, "\ufeff[1]", "a=b&c=d", "", "\xff", `{"cut": `,
		strings.Repeat("[", 102) + strings.Repeat("]", 102), strings.Repeat("[", 10_001),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		value, err := ReadBody(body)
		isJSON := json.Valid(codec.Unmarked(codec.Unmarked(body))) // the parser takes off a second mark
		switch {
		case err != nil:
			if utf8.Valid(body) && strings.Count(string(body), "[")+strings.Count(string(body), "{") <= codec.MaxDepth && !isJSON {
				t.Fatalf("text is refused: %v", err)
			}
		case !isJSON:
			if value != string(body) {
				t.Fatalf("text is read as %#v", value)
			}
		default:
			var stored any
			if err := codec.Unpack(codec.Pack(value), &stored); err != nil || !reflect.DeepEqual(stored, value) {
				t.Fatalf("%#v is stored as %#v: %v", value, stored, err)
			}
		}
	})
}
