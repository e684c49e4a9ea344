package codec_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
)

type order struct {
	Name   string          `json:"name"`
	Count  int             `json:"count"`
	Quoted int             `json:"quoted,string"`
	Extra  any             `json:"extra"`
	Raw    json.RawMessage `json:"raw"`
	Lines  []*order        `json:"lines"`
	Tags   map[string]any  `json:"tags"`
	Photo  []byte          `json:"photo"`
}

func FuzzDecodeRequest(f *testing.F) {
	for _, seed := range []string{
		`{"name": "a\ud800\n", "COUNT": 3, "extra": [1e3, {"n": 12345678901234567890}], "raw": [1, 2], "quoted": "7"}`,
		`{"tags": {"a": 1, "a": {"b": null}}, "lines": [null, {"name": null}], "photo": "aGk=", "other": 1}`,
		"\ufeff{}", "{\"name\": \"\xff\"}", `{"extra": null, "raw": null}`, `{"count": 1.5}`, `{"name": 1}`, `{} {}`, `{"name": "a"`, `[]`, ` `, `null`,
		`{"extra": {"a": 1}, "extra": {"b": 2}}`, `{"extra": 1, "extra": "a"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want order
		err, wantErr := codec.DecodeRequest(data, &got), codec.DecodeJSON(data, &want)
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gives %+v and %v, where encoding/json gives %+v and %v", data, got, err, want, wantErr)
		}
	})
}
