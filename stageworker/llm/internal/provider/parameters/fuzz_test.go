package parameters

import (
	"bytes"
	"encoding/json"
	"testing"
)

// Any text gives two schemas of an object, and the plain one has nothing more to lose.
func FuzzForms(f *testing.F) {
	for _, schema := range []string{
		"", `{"type":"object","properties":{"a":{"$ref":"#/$defs/a"}},"required":["a"],"$defs":{"a":{"type":"array","items":{"$ref":"#"}}}}`,
		`{"anyOf":[{"properties":{"a":{"const":"x"}}},{"properties":{"a":{"enum":[1e999]}}}],"allOf":[{"required":[{}]}]}`,
		`{"type":"object","properties":{}} and more`,
	} {
		f.Add([]byte(schema))
	}
	f.Fuzz(func(t *testing.T, schema []byte) {
		forms := FormsOf(schema)
		for _, form := range []Form{forms.Full, forms.Plain} {
			var root map[string]json.RawMessage
			var kind string
			if json.Unmarshal(form.Schema, &root) != nil || json.Unmarshal(root["type"], &kind) != nil || kind != "object" || !bytes.HasPrefix(root["properties"], []byte("{")) {
				t.Fatalf("%s gives %s", schema, form.Schema)
			}
		}
		if again := FormsOf(forms.Plain.Schema); again.Differ {
			t.Fatalf("%s gives %s, and that gives %s", schema, forms.Plain.Schema, again.Plain.Schema)
		}
	})
}
