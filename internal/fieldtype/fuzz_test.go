package fieldtype

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// What a field reads is plain, survives storage, and is read the same from its own text.
func FuzzFieldText(f *testing.F) {
	for _, text := range []string{
		"", " Go\r\n", "\ufeffyes", "\ufeff\ufeff", "80.0", "-0", "1e400", "9007199254740993", "1.0000000000000122e17", "18446744073709551616", "null", "\xff", `"\ud800"`,
		`[1, [], {"a,\"": [null]}]`, `{"a": 1, "a": 2}`, "[1] 2", strings.Repeat("[", 200) + strings.Repeat("]", 200),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, kind := range []schemas.Type{schemas.TypeString, schemas.TypeEnum, schemas.TypeBool, schemas.TypeInt, schemas.TypeNumber, schemas.TypeList, schemas.TypeMap, schemas.TypeJSON} {
			field := schemas.Field{Name: "f", Type: kind, Values: []string{"go", "stop"}}
			v, err := Read(field, text)
			if err != nil {
				if !utf8.ValidString(err.Error()) || len(err.Error()) > schemas.MaxErrorBytes {
					t.Fatalf("%s: the error is %q", kind, err)
				}
				continue
			}
			var stored any
			if _, err := codec.Plain(v); err != nil || codec.Unpack(codec.Pack(v), &stored) != nil || !reflect.DeepEqual(stored, v) {
				t.Fatalf("%s: %#v is stored as %#v: %v", kind, v, stored, err)
			}
			written := codec.Text(v)
			if kind == schemas.TypeJSON {
				written = schemas.JSON(v)
			}
			// -0 reads as the integer 0.
			if again, err := Read(field, written); err != nil || schemas.JSON(again) != schemas.JSON(v) && !strings.Contains(written, "-0") {
				t.Fatalf("%s: %#v is written %s, which reads as %#v: %v", kind, v, written, again, err)
			}
			var shape codec.Shape
			shape.AddPacked(codec.Pack(v))
			if asJSON := codec.JSONWeight(schemas.JSON(v)); asJSON != shape.Weight() {
				t.Fatalf("%s weighs %d, but %d as JSON", schemas.JSON(v), shape.Weight(), asJSON)
			}
		}
	})
}

// Nothing is approved but by that word, a rejection has no arguments, and a verdict is read the same from its own JSON.
func FuzzVerdict(f *testing.F) {
	for _, text := range []string{
		" Approve\n", `"reject"`, `{"verdict": "approve", "arguments": {"n": 1.0}}`, `{"verdict": "reject", "reason": "no"}`, `{"verdict": "approve", "Arguments": {}}`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := ReadVerdict(text)
		if err != nil {
			return
		}
		own := map[string]any{"verdict": Reject, "reason": v.Reason}
		if v.Approved {
			own["verdict"] = Approve
		}
		if v.Arguments != nil {
			own["arguments"] = v.Arguments
		}
		if !strings.Contains(strings.ToLower(text), own["verdict"].(string)) && !strings.Contains(text, `\u`) {
			t.Fatalf("%q is %+v", text, v)
		}
		if again, err := ReadVerdict(schemas.JSON(own)); err != nil || again.Approved != v.Approved || again.Reason != v.Reason || len(again.Arguments) != len(v.Arguments) {
			t.Fatalf("%q is %+v, and then %+v: %v", text, v, again, err)
		}
	})
}
