package schemas_test

import (
	"encoding/json"
	"testing"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/testkit/expect"
	"github.com/stagebell/stagebell/schemas"
)

func TestBlobOf(t *testing.T) {
	blob := schemas.Blob{Ref: "a", Size: 3}
	if got, ok := schemas.BlobOf(refs.PlainBlob(blob)); got != blob || !ok {
		t.Errorf("got %v, %v", got, ok)
	}
	for _, v := range []any{nil, "a", map[string]any{"ref": "a", "size": 3.0}, map[string]any{"ref": "a", "size": int64(3), "more": true}} {
		if _, ok := schemas.BlobOf(v); ok {
			t.Errorf("%v passes as a blob", v)
		}
	}
}

func TestFieldsFromJSON(t *testing.T) {
	for text, want := range map[string]any{
		`{"id": 9007199254740993}`: schemas.Fields{"id": int64(1<<53 + 1)},
		`null`:                     schemas.Fields(nil),
		`[1]`:                      expect.Refusal("cannot unmarshal [1]"),
	} {
		var got schemas.Fields
		err := json.Unmarshal([]byte(text), &got)
		expect.Value(t, text, got, err, want)
	}
}
