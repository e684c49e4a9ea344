package codec_test

import (
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

func TestMisfitNamesTheKeyAndWhatItTakes(t *testing.T) {
	type Page struct {
		Limit int `json:"limit"`
	}
	type request struct {
		Page
		Names   []string       `json:"names"`
		Since   schemas.Time   `json:"since"`
		Context schemas.Fields `json:"context"`
	}
	for body, want := range map[string]string{
		`[]`:                     "the whole must be a JSON object, not the JSON array",
		`{"limit": 1`:            "the JSON is cut short",
		`{"limt": 1}`:            `unknown field "limt"`,
		`{"limit": "a"}`:         "limit must be a whole number of at most 64 bits, not the JSON string",
		`{"names": "a"}`:         "names must be a list, not the JSON string",
		`{"since": "yesterday"}`: `since must be a time such as "2030-01-31T09:00:00Z", not the JSON "yesterday"`,
		`{"context": []}`:        "context must be an object, not the JSON []",
	} {
		if got := codec.Misfit(codec.DecodeRequest([]byte(body), new(request))); got != want {
			t.Errorf("%s gives %q, want %q", body, got, want)
		}
	}
}
