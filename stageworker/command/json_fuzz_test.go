package command

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
)

func FuzzResult(f *testing.F) {
	for _, text := range []string{
		"", "{}", "\ufeff{}\r\n", "[]", "{} {}", `{"output": 1, "data": [1e400]}`, `{"output": "\ud800", "set": {"a": null, "": {}}}`, `{"set": 1}`,
		`{"error": {"code": 402, "final": true}, "usage": {"cost": 0.5}}`,
		`{"Output": ""}`, "{\"output\": \"\xff\"}", `{"data": ` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, stdout []byte) {
		answer, err := parseAnswer(stdout)
		if err != nil {
			return
		}
		result := answer.Result
		if !json.Valid([]byte(strings.TrimPrefix(string(stdout), "\ufeff"))) {
			t.Fatal("it is no JSON, but was taken")
		}
		for _, part := range []any{result.Output, result.Data, result.Set} {
			var sent any
			if _, err := codec.Plain(part); err != nil || codec.Unpack(codec.Pack(part), &sent) != nil {
				t.Fatalf("%#v cannot be sent: %v", part, err)
			}
		}
	})
}
