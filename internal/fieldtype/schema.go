package fieldtype

import (
	"encoding/json"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

var jsonTypes = map[schemas.Type]string{
	schemas.TypeString: "string", schemas.TypeEnum: "string", schemas.TypeBlob: "string", schemas.TypeBool: "boolean",
	schemas.TypeInt: "integer", schemas.TypeNumber: "number", schemas.TypeList: "array", schemas.TypeMap: "object",
}

// Schema returns the JSON Schema of a field's values, fit to be a property in another.
func Schema(f schemas.Field) map[string]any {
	schema := map[string]any{}
	var own schemas.Fields
	if json.Unmarshal([]byte(f.Schema), &own) == nil && own != nil {
		schema = own
		if _, named := own["$id"]; !named && strings.Contains(f.Schema, `"$ref"`) { // or its references would point into the whole
			schema["$id"] = "urn:stagebell:field:" + f.Name
		}
	}
	if name, typed := jsonTypes[f.Type]; typed {
		schema["type"] = name
	}
	if f.Type == schemas.TypeBlob {
		schema["contentMediaType"] = "application/octet-stream"
	}
	if f.Values != nil && schema["enum"] == nil {
		schema["enum"] = f.Values
	}
	if f.Description != "" {
		schema["description"] = f.Description
	}
	return schema
}
