package schemas

// Type is the type of a context field.
type Type string

// The field types.
const (
	TypeString Type = "string"
	TypeEnum   Type = "enum"
	TypeBool   Type = "bool"
	TypeInt    Type = "int"
	TypeNumber Type = "number"
	TypeList   Type = "list"
	TypeMap    Type = "map"
	TypeJSON   Type = "json"
	TypeBlob   Type = "blob"
)

// TypeApproval is that of no field, but of a question whether a tool may run.
const TypeApproval Type = "approval"

// Field describes a context field to whoever is to write it.
type Field struct {
	Name        string   `json:"name"`
	Type        Type     `json:"type"`
	Values      []string `json:"values,omitempty"` // of an enum
	Description string   `json:"description,omitempty"`
	// Schema is the field's JSON Schema as JSON text, if it has one.
	Schema string `json:"schema,omitempty"`
}

// Blob is how expressions, agents and clients see a blob field.
type Blob struct {
	Ref  string `json:"ref"`
	Size int64  `json:"size"`
	// Name and MediaType are those of the file that the blob came from, if any. They are its sender's word.
	Name      string `json:"name,omitempty"`
	MediaType string `json:"mediaType,omitempty"`
}

// BlobOf reads the plain value {ref, size}, as which a run's context shows a blob. It may have name and mediaType too.
func BlobOf(v any) (Blob, bool) {
	entries, _ := v.(map[string]any)
	known := 2
	optional := func(key string) string {
		text, has := entries[key].(string)
		if has {
			known++
		}
		return text
	}
	ref, hasRef := entries["ref"].(string)
	size, hasSize := entries["size"].(int64)
	blob := Blob{Ref: ref, Size: size, Name: optional("name"), MediaType: optional("mediaType")}
	return blob, hasRef && hasSize && len(entries) == known
}
