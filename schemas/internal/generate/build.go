package main

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/stagebell/stagebell/internal/scenario"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// notation is how a format is written. It decides the shape of times, bytes and text.
type notation int

const (
	inYAML notation = iota
	inJSON
	inMessagePack
)

type schema = jsonschema.Schema

// builder makes one document. Every struct but the root goes under $defs, which lets types refer to themselves.
type builder struct {
	source
	notation notation
	known    map[reflect.Type]*schema
	structs  []reflect.Type
}

func build(root reflect.Type, n notation, src source) (*schema, error) {
	b := &builder{source: src, notation: n, known: leaves(n)}
	b.collect(root)
	defs := map[string]*schema{}
	for _, t := range b.structs {
		s, err := b.object(t)
		if err != nil {
			return nil, err
		}
		defs[t.Name()] = s
	}
	document := defs[root.Name()]
	delete(defs, root.Name())
	document.Schema, document.Title, document.Defs = "https://json-schema.org/draft/2020-12/schema", "Stagebell "+root.Name(), defs
	switch n {
	case inYAML:
		document.PatternProperties = map[string]*schema{"^x-": {Description: "Ignored: a place for anchors."}}
	case inMessagePack:
		document.Comment = "This format is MessagePack. The schema gives its structure, with binary values shown as strings."
	}
	return document, nil
}

// leaves are the types whose encoding is not what their Go type suggests.
func leaves(n notation) map[reflect.Type]*schema {
	binary, raw := &schema{Type: "string", ContentEncoding: "base64"}, &schema{}
	moment := &schema{Type: "string", Format: "date-time"}
	if n == inMessagePack {
		binary = &schema{Type: "string", ContentMediaType: "application/octet-stream"}
		raw, moment = binary, &schema{Type: "integer", Comment: "microseconds since the Unix epoch"}
	}
	return map[reflect.Type]*schema{
		reflect.TypeFor[[]byte]():             binary,
		reflect.TypeFor[schemas.Time]():       moment,
		reflect.TypeFor[json.RawMessage]():    raw,
		reflect.TypeFor[msgpack.RawMessage](): {},
		reflect.TypeFor[schemas.EventType]():  {Type: "string"}, // an emit action adds types of its own
		reflect.TypeFor[schemas.Duration](): {AnyOf: []*schema{
			{Type: "string", Pattern: `^(0|([0-9.]+(ns|us|µs|ms|s|m|h|d|w))+)$`, Examples: []any{"250ms", "30s", "48h", "7d"}},
			{Enum: []any{0}},
		}},
		reflect.TypeFor[schemas.Rate](): {Types: []string{"string", "number"}},
		reflect.TypeFor[schemas.Join](): {AnyOf: []*schema{
			{Enum: []any{schemas.JoinAll, schemas.JoinAny, schemas.JoinSettled}},
			{Types: []string{"integer", "string"}, Minimum: new(1.0), Pattern: "^[1-9][0-9]*$"},
		}},
	}
}

// shortForms are the scalars that may stand in place of a struct.
var shortForms = map[reflect.Type]*schema{
	reflect.TypeFor[spec.GuardSpec]():      {Types: []string{"string", "boolean"}, Description: "A CEL condition."},
	reflect.TypeFor[schemas.SubAgent]():    {Type: "string", Description: "The name of an agent or machine that is defined elsewhere."},
	reflect.TypeFor[spec.CompensateSpec](): {Types: []string{"string"}, Description: "The agent or machine that undoes it."},
	reflect.TypeFor[spec.Writer]():         {Enum: []any{schemas.FromUser, schemas.FromSubmitter, schemas.FromEvent}},

	reflect.TypeFor[scenario.Beginning](): anyScalar("The state."),
	reflect.TypeFor[scenario.Response]():  anyScalar("The output."),
	reflect.TypeFor[scenario.Request]():   anyScalar("The whole input."),
	reflect.TypeFor[scenario.Fault]():     anyScalar("The message."),
	reflect.TypeFor[scenario.Failure]():   anyScalar("The whole message."),
	reflect.TypeFor[scenario.Emission]():  anyScalar("The type."),
	reflect.TypeFor[scenario.Wording]():   anyScalar("The whole text."),
}

func anyScalar(description string) *schema {
	return &schema{Types: []string{"string", "number", "boolean", "null"}, Description: description}
}

// collect finds the named types that t is made of.
func (b *builder) collect(t reflect.Type) {
	switch kind := t.Kind(); {
	case b.known[t] != nil:
	case strings.HasPrefix(t.Name(), "Ordered["):
		value := t.Elem().Field(1).Type
		b.collect(value)
		b.known[t] = &schema{Type: "object"}
		if value.Kind() == reflect.Struct { // a name with nothing after it stands for an empty mapping
			b.known[t].AdditionalProperties = &schema{AnyOf: []*schema{b.known[value], {Type: "null"}}}
		} else if value.Kind() == reflect.Slice {
			b.known[t].AdditionalProperties = &schema{Types: []string{"array", "null"}, Items: b.known[value.Elem()]}
		}
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
		b.collect(t.Elem())
	case kind == reflect.String && b.constants[t.Name()] != nil:
		b.known[t] = &schema{Type: "string", Enum: b.constants[t.Name()]}
	case kind == reflect.Struct:
		b.known[t], b.structs = &schema{Ref: "#/$defs/" + t.Name()}, append(b.structs, t)
		for _, field := range reflect.VisibleFields(t) {
			if !field.Anonymous && field.Tag.Get("json") != "-" {
				b.collect(field.Type)
			}
		}
	}
}

func (b *builder) object(t reflect.Type) (*schema, error) {
	// For t itself the library would answer with the reference, so it is given a nameless twin.
	s, err := jsonschema.ForType(reflect.StructOf(ownFields(t)), &jsonschema.ForOptions{TypeSchemas: b.known})
	if err != nil {
		return nil, err
	}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if property := s.Properties[name]; property != nil {
			owner := t
			if len(field.Index) > 1 {
				owner = t.FieldByIndex(field.Index[:len(field.Index)-1]).Type
			}
			property.Description = b.comments[owner.Name()+"."+field.Name]
			b.refine(property, field, slices.Contains(s.Required, name))
		}
	}
	if short := shortForms[t]; short != nil {
		s = &schema{AnyOf: []*schema{short.CloneSchemas(), s}}
	}
	// A type's comment starts with its Go name, which means nothing to a reader of the schema.
	if text, ok := strings.CutPrefix(b.comments[t.Name()], t.Name()+" "); ok {
		text = strings.TrimPrefix(strings.TrimPrefix(text, "is "), "are ")
		s.Description = strings.ToUpper(text[:1]) + text[1:]
	}
	return s, nil
}

// ownFields flattens embedded structs.
func ownFields(t reflect.Type) (fields []reflect.StructField) {
	for _, field := range reflect.VisibleFields(t) {
		if !field.Anonymous && field.IsExported() {
			fields = append(fields, reflect.StructField{Name: field.Name, Type: field.Type, Tag: field.Tag})
		}
	}
	return fields
}

// refine adds what the field's tags and the notation say.
func (b *builder) refine(s *schema, field reflect.StructField, required bool) {
	if field.Type.Kind() == reflect.Pointer && !required { // left out, and never null
		s.Types = slices.DeleteFunc(s.Types, func(t string) bool { return t == "null" })
		if len(s.Types) == 1 {
			s.Type = s.Types[0]
		}
		if len(s.Types) <= 1 {
			s.Types = nil
		}
	}
	if values := field.Tag.Get("enum"); values != "" {
		s.Enum = nil
		for value := range strings.SplitSeq(values, ",") {
			s.Enum = append(s.Enum, value)
		}
	}
	if word := field.Tag.Get("zero"); word != "" {
		s.AnyOf = append(slices.Clone(s.AnyOf), &schema{Enum: []any{word}})
	}
	if least, err := strconv.ParseFloat(field.Tag.Get("min"), 64); err == nil {
		s.Minimum = &least
	}
	if most, err := strconv.ParseFloat(field.Tag.Get("max"), 64); err == nil {
		s.Maximum = &most
	}
	if types := field.Tag.Get("for") + field.Tag.Get("only"); types != "" {
		s.Description += " For type " + strings.ReplaceAll(types, ",", " or ") + "."
	}
	if b.notation != inYAML {
		return
	}
	// Where text is expected, any scalar is taken as written.
	if s.Type == "string" && s.Enum == nil {
		s.Type, s.Types = "", []string{"string", "number"}
	}
	if other := field.Tag.Get("or"); other != "" {
		s.Types = []string{"string", other}
	}
	if s.Items != nil && s.Items.Type == "string" {
		s.Items.Type, s.Items.Types = "", []string{"string", "number", "boolean", "null"}
	}
}
