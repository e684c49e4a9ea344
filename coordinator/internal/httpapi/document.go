package httpapi

import (
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

func (d *Door) documentRoutes() []route {
	document := sync.OnceValue(d.document)
	return []route{{
		method: http.MethodGet, path: "/v1/openapi.json", name: "getDocument", summary: "This document.", reply: map[string]any{},
		serve: func(w http.ResponseWriter, _ *http.Request, _ service.Principal) error {
			return web.Reply(w, http.StatusOK, document())
		},
	}}
}

// These stand in the document for the types that are one of a few words.
type (
	statusSchema   struct{}
	fromSchema     struct{}
	prioritySchema struct{}
	codeSchema     struct{}
)

func words(values ...any) *huma.Schema { return &huma.Schema{Type: huma.TypeString, Enum: values} }

func (statusSchema) Schema(huma.Registry) *huma.Schema {
	return words(schemas.StatusQueued, schemas.StatusRunning, schemas.StatusWaiting, schemas.StatusCompleted, schemas.StatusFailed, schemas.StatusCancelled)
}

func (fromSchema) Schema(huma.Registry) *huma.Schema {
	return words(schemas.FromAgent, schemas.FromUser, schemas.FromSubmitter, schemas.FromEvent)
}

func (prioritySchema) Schema(huma.Registry) *huma.Schema {
	return words(schemas.PriorityLow, schemas.PriorityNormal, schemas.PriorityHigh)
}

func (codeSchema) Schema(huma.Registry) *huma.Schema {
	return words(schemas.CodeInvalid, schemas.CodeNotFound, schemas.CodeRefused, schemas.CodeUnavailable)
}

func (d *Door) document() *huma.OpenAPI {
	types := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	types.RegisterTypeAlias(reflect.TypeFor[schemas.Time](), reflect.TypeFor[time.Time]())
	types.RegisterTypeAlias(reflect.TypeFor[schemas.Status](), reflect.TypeFor[statusSchema]())
	types.RegisterTypeAlias(reflect.TypeFor[schemas.From](), reflect.TypeFor[fromSchema]())
	types.RegisterTypeAlias(reflect.TypeFor[schemas.Priority](), reflect.TypeFor[prioritySchema]())
	types.RegisterTypeAlias(reflect.TypeFor[schemas.Code](), reflect.TypeFor[codeSchema]())
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Stagebell", Version: "1", Description: "Start, follow, answer and repair durable runs. Integers are exact to 64 bits."},
		Components: &huma.Components{Schemas: types, SecuritySchemes: map[string]*huma.SecurityScheme{
			"token": {Type: "http", Scheme: "bearer", Description: "A user's token from stagebell access, or the page's."},
		}},
		Security: []map[string][]string{{"token": {}}, {}},
	}
	requests := map[*huma.Schema]bool{}
	for _, route := range d.routes() {
		document.AddOperation(route.operation(types))
		if route.body != nil {
			requests[types.Schema(reflect.TypeOf(route.body), false, "")] = true
		}
	}
	for _, object := range types.Map() {
		if !requests[object] {
			object.AdditionalProperties = nil // a reply may gain members
		}
		for _, member := range object.Properties {
			member.Nullable = member.Nullable && member.Type != huma.TypeArray
		}
	}
	// References are loaded before a reply is sent.
	delete(types.Map()["Run"].Properties, "stored")
	delete(types.Map()["Run"].Properties, "seen")
	delete(types.Map()["Event"].Properties, "stored")
	for _, name := range []string{"Value", "Ref", "Log"} {
		delete(types.Map(), name)
	}
	return document
}

var pathParam = regexp.MustCompile(`\{(\w+)\}`)

func (route *route) operation(types huma.Registry) *huma.Operation {
	schemaOf := func(value any) *huma.Schema { return types.Schema(reflect.TypeOf(value), true, "") }
	op := &huma.Operation{Method: route.method, Path: route.path, OperationID: route.name, Summary: route.summary}
	for _, name := range pathParam.FindAllStringSubmatch(route.path, -1) {
		op.Parameters = append(op.Parameters, &huma.Param{In: "path", Name: name[1], Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
	}
	op.Parameters = append(op.Parameters, route.params...)
	if route.body != nil {
		op.RequestBody = &huma.RequestBody{Required: !route.optional, Content: map[string]*huma.MediaType{"application/json": {Schema: schemaOf(route.body)}}}
	}
	if route.files {
		op.RequestBody.Content["multipart/form-data"] = &huma.MediaType{Schema: &huma.Schema{
			Type: huma.TypeObject, Description: "The part run is the JSON, and should come first. Each other part is named after a field, and is read by its type.",
			Properties: map[string]*huma.Schema{jsonPart: schemaOf(route.body)}, AdditionalProperties: true,
			Required: []string{jsonPart}, // or a typed client would take any object for a body
		}}
	}
	var content map[string]*huma.MediaType
	switch {
	case strings.HasPrefix(route.media, "text/"):
		content = map[string]*huma.MediaType{route.media: {Schema: &huma.Schema{Type: huma.TypeString}}}
	case route.media != "":
		content = map[string]*huma.MediaType{route.media: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
	case route.reply != nil:
		content = map[string]*huma.MediaType{"application/json": {Schema: schemaOf(route.reply)}}
	}
	op.Responses = map[string]*huma.Response{"default": {
		Description: "An error. Only after the code unavailable is it worth sending the request again.",
		Content:     map[string]*huma.MediaType{web.ProblemType: {Schema: schemaOf(web.Problem{})}},
	}}
	statuses := route.statuses
	if statuses == nil {
		statuses = []int{http.StatusOK}
	}
	for _, status := range statuses {
		response := &huma.Response{Description: http.StatusText(status)}
		if status != http.StatusNoContent {
			response.Content = content
		}
		op.Responses[strconv.Itoa(status)] = response
	}
	return op
}
