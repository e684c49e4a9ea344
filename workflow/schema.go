package workflow

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

func typeOf(t reflect.Type) schemas.Type {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[[]byte]():
		return schemas.TypeBlob
	case has[json.Marshaler](t), t == reflect.TypeFor[json.Number]():
	case t.Kind() == reflect.String:
		return schemas.TypeString
	case has[encoding.TextMarshaler](t):
	case t.Kind() == reflect.Bool:
		return schemas.TypeBool
	case zero.CanInt(), zero.CanUint():
		return schemas.TypeInt
	case zero.CanFloat():
		return schemas.TypeNumber
	case t.Kind() == reflect.Slice && !isBytes(t):
		return schemas.TypeList
	case t.Kind() == reflect.Map:
		return schemas.TypeMap
	}
	return schemas.TypeJSON
}

// has reports whether a type, or a pointer to it, has the methods of I.
func has[I any](t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[I]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func codesJSON(t reflect.Type) bool { return has[json.Marshaler](t) || has[json.Unmarshaler](t) }

func codesText(t reflect.Type) bool {
	return has[encoding.TextMarshaler](t) || has[encoding.TextUnmarshaler](t)
}

// isBytes reports whether encoding/json writes a slice as base64.
func isBytes(t reflect.Type) bool {
	return t.Elem().Kind() == reflect.Uint8 && !has[json.Marshaler](t.Elem()) && !has[encoding.TextMarshaler](t.Elem())
}

// keywords are a JSON Schema.
type keywords = map[string]any

// schema is what the variable's values must meet: all that its Go type needs, and what [Var.Schema] has added.
func (v *variable) schema() json.RawMessage {
	var given keywords
	if v.spec.Schema != nil && codec.DecodeJSON(v.spec.Schema, &given) != nil || !v.needsSchema() {
		return v.spec.Schema
	}
	d := deriver{open: given["additionalProperties"] == true, names: map[reflect.Type]string{}, definitions: keywords{}}
	derived := d.of(v.typ)
	if len(derived) == 0 {
		return v.spec.Schema
	}
	if len(d.definitions) > 0 {
		derived["definitions"] = d.definitions
	}
	if d.hasTime {
		derived["$schema"] = "http://json-schema.org/draft-07/schema#" // the last in which a format is binding
	}
	if given != nil {
		derived["$id"] = "go-type" // its references are to its own parts
		others, _ := given["allOf"].([]any)
		given["allOf"], derived = append(others, derived), given
	}
	return json.RawMessage(schemas.JSON(derived))
}

// needsSchema is false where the field's type says all.
func (v *variable) needsSchema() bool {
	switch v.spec.Type {
	case schemas.TypeInt, schemas.TypeNumber:
		return v.typ.Bits() < 64 || reflect.Zero(v.typ).CanUint()
	case schemas.TypeList, schemas.TypeMap, schemas.TypeJSON:
		return v.typ != nil && v.typ != reflect.TypeFor[[]any]() && v.typ != reflect.TypeFor[map[string]any]()
	}
	return false
}

// deriver describes the JSON that encoding/json reads into a type with nothing lost or made up. All that
// it writes for the type fits too.
type deriver struct {
	open        bool // structs may have other members
	hasTime     bool
	within      []reflect.Type
	names       map[reflect.Type]string // of the types that contain themselves
	definitions keywords
}

func (d *deriver) of(t reflect.Type) keywords {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return orNull(d.of(t.Elem()))
	case t == reflect.TypeFor[time.Time]():
		d.hasTime = true
		return keywords{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[json.Number]():
		return keywords{"type": "number"}
	case codesJSON(t), has[encoding.TextMarshaler](t) != has[encoding.TextUnmarshaler](t):
		return keywords{} // only its methods know
	case codesText(t) && !t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return keywords{} // text only where it has an address
	case codesText(t), t.Kind() == reflect.String:
		return keywords{"type": "string"}
	case t.Kind() == reflect.Bool:
		return keywords{"type": "boolean"}
	case zero.CanInt():
		return keywords{"type": "integer", "minimum": int64(-1) << (t.Bits() - 1), "maximum": int64(math.MaxInt64) >> (64 - t.Bits())}
	case zero.CanUint():
		return keywords{"type": "integer", "minimum": 0, "maximum": uint64(math.MaxUint64) >> (64 - t.Bits())}
	case t.Kind() == reflect.Float32:
		return keywords{"type": "number", "minimum": float32(-math.MaxFloat32), "maximum": float32(math.MaxFloat32)}
	case t.Kind() == reflect.Float64:
		return keywords{"type": "number"}
	case t.Kind() == reflect.Slice && isBytes(t):
		return orNull(keywords{"type": "string", "pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$"})
	case t.Kind() == reflect.Slice:
		return orNull(d.container(t, "array"))
	case t.Kind() == reflect.Array:
		return d.container(t, "array")
	case t.Kind() == reflect.Map:
		return orNull(d.container(t, "object"))
	case t.Kind() == reflect.Struct:
		return d.container(t, "object")
	}
	return keywords{}
}

func orNull(schema keywords) keywords {
	if name, isOne := schema["type"].(string); isOne {
		schema["type"] = []string{name, "null"}
	}
	return schema
}

// container describes a type in place, and where it comes again within itself, by a reference.
func (d *deriver) container(t reflect.Type, kind string) keywords {
	if d.names[t] == "" && slices.Contains(d.within, t) {
		d.names[t] = "type" + strconv.Itoa(len(d.names)+1)
	}
	if name := d.names[t]; name != "" {
		return keywords{"type": kind, "allOf": []any{keywords{"$ref": "#/definitions/" + name}}}
	}
	d.within = append(d.within, t)
	schema := d.contents(t)
	d.within = d.within[:len(d.within)-1]
	if name := d.names[t]; name != "" {
		d.definitions[name] = maps.Clone(schema)
	}
	schema["type"] = kind
	return schema
}

func (d *deriver) contents(t reflect.Type) keywords {
	switch t.Kind() {
	case reflect.Slice:
		return keywords{"items": d.of(t.Elem())}
	case reflect.Array:
		return keywords{"items": d.of(t.Elem()), "minItems": t.Len(), "maxItems": t.Len()}
	case reflect.Map:
		schema := keywords{"additionalProperties": d.of(t.Elem())}
		if key := reflect.Zero(t.Key()); (key.CanInt() || key.CanUint()) && !codesText(t.Key()) {
			pattern := "^[0-9]+$"
			if key.CanInt() {
				pattern = "^-?[0-9]+$"
			}
			schema["propertyNames"] = keywords{"pattern": pattern}
		}
		return schema
	}
	properties, required := keywords{}, []string{}
	for _, m := range membersOf(t) {
		properties[m.name] = d.of(m.typ)
		if m.quoted {
			properties[m.name] = keywords{"type": "string"}
		}
		if m.quoted && m.typ.Kind() == reflect.Pointer {
			properties[m.name] = orNull(keywords{"type": "string"})
		}
		if !m.optional {
			required = append(required, m.name)
		}
	}
	return keywords{"properties": properties, "required": required, "additionalProperties": d.open}
}

// member is a key in a struct's JSON.
type member struct {
	name                     string
	typ                      reflect.Type
	depth                    int // of embedding
	tagged, optional, quoted bool
}

// membersOf follows encoding/json: of the fields with one name, the least embedded wins, then the one with a tag,
// and otherwise none.
func membersOf(t reflect.Type) (members []member) {
	beats := func(a, b member) bool { return a.depth < b.depth || a.depth == b.depth && (a.tagged || !b.tagged) }
	all := fieldsOf([]reflect.Type{t}, false)
	for i, m := range all {
		beaten := false
		for j, other := range all {
			beaten = beaten || j != i && other.name == m.name && beats(other, m)
		}
		if !beaten {
			members = append(members, m)
		}
	}
	return members
}

// fieldsOf lists the fields of the last struct on a path of embedded ones.
func fieldsOf(path []reflect.Type, behindPointer bool) (fields []member) {
	for f := range path[len(path)-1].Fields() {
		tag := strings.Split(f.Tag.Get("json"), ",")
		option := func(name string) bool { return slices.Contains(tag[1:], name) }
		t, isPointer := f.Type, f.Type.Kind() == reflect.Pointer
		if isPointer {
			t = t.Elem()
		}
		embedded := f.Anonymous && t.Kind() == reflect.Struct
		switch {
		case f.Tag.Get("json") == "-", !f.IsExported() && !embedded:
		case embedded && tag[0] == "":
			if !slices.Contains(path, t) {
				fields = append(fields, fieldsOf(append(slices.Clip(path), t), behindPointer || isPointer)...)
			}
		default:
			canBeNil := isPointer || slices.Contains([]reflect.Kind{reflect.Slice, reflect.Map, reflect.Interface}, t.Kind())
			scalar := t.Kind() == reflect.String || reflect.Bool <= t.Kind() && t.Kind() <= reflect.Float64
			fields = append(fields, member{
				name: cmp.Or(tag[0], f.Name), typ: f.Type, depth: len(path), tagged: tag[0] != "",
				optional: behindPointer || canBeNil || option("omitempty") || option("omitzero"),
				quoted:   option("string") && scalar && !codesJSON(t),
			})
		}
	}
	return fields
}
