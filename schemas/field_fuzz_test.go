package schemas

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
)

// What a field reads is plain, survives storage, and is read the same from its own text.
func FuzzFieldText(f *testing.F) {
	for _, text := range []string{
		"", " Go\r\n", "\ufeffyes", "80.0", "-0", "1e400", "9007199254740993", "1.0000000000000122e17", "18446744073709551616", "null", "\xff", `"\ud800"`,
		`[1, [], {"a,\"": [null]}]`, `{"a": 1, "a": 2}`, "[1] 2", strings.Repeat("[", 200) + strings.Repeat("]", 200),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, kind := range []Type{TypeString, TypeEnum, TypeBool, TypeInt, TypeNumber, TypeList, TypeMap, TypeJSON} {
			field := Field{Name: "f", Type: kind, Values: []string{"go", "stop"}}
			v, err := field.Read(text)
			if err != nil {
				if !utf8.ValidString(err.Error()) || len(err.Error()) > MaxErrorBytes {
					t.Fatalf("%s: the error is %q", kind, err)
				}
				continue
			}
			var stored any
			if _, err := codec.Plain(v); err != nil || codec.Unpack(codec.Pack(v), &stored) != nil || !reflect.DeepEqual(stored, v) {
				t.Fatalf("%s: %#v is stored as %#v: %v", kind, v, stored, err)
			}
			written := codec.Text(v)
			if kind == TypeJSON {
				written = JSON(v)
			}
			// -0 reads as the integer 0.
			if again, err := field.Read(written); err != nil || JSON(again) != JSON(v) && !strings.Contains(written, "-0") {
				t.Fatalf("%s: %#v is written %s, which reads as %#v: %v", kind, v, written, again, err)
			}
			var shape codec.Shape
			shape.AddPacked(codec.Pack(v))
			if asJSON := codec.JSONWeight(JSON(v)); asJSON != shape.Weight() {
				t.Fatalf("%s weighs %d, but %d as JSON", JSON(v), shape.Weight(), asJSON)
			}
		}
	})
}

func TestTheLimitOnItems(t *testing.T) {
	for _, n := range []int{MaxValueItems, MaxValueItems + 1} {
		packed := codec.Pack(make([]bool, n))
		load := func(_ string, part int) ([]byte, error) {
			return packed[part*PartBytes : min((part+1)*PartBytes, len(packed))], nil
		}
		_, errPacked := Value{Ref: &Ref{ID: UploadPrefix, Size: int64(len(packed)), Format: FormatPacked}}.Load(load)
		_, errJSON := codec.ParseJSON([]byte("[" + strings.Repeat("true,", n-1) + "true]"))
		for _, err := range []error{errPacked, errJSON} {
			if n > MaxValueItems && !errors.Is(err, codec.ErrTooManyItems) || n == MaxValueItems && err != nil {
				t.Errorf("%d items: %v", n, err)
			}
		}
	}
}
