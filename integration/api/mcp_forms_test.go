//go:build unix

package api

import (
	"context"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/schemas"
)

// older connects in the last revision in which a server sends a form as a request of its own.
func (s *site) older(transport mcp.Transport, fill func(context.Context, *mcp.ElicitParams) map[string]any) *assistant {
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: func(ctx context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: fill(ctx, request.Params)}, ctx.Err()
		},
	})
	session := must(client.Connect(s.ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"}))(s.t)
	s.t.Cleanup(func() { session.Close() })
	return &assistant{t: s.t, ClientSession: session}
}

func TestAnOpenFormIsWithdrawnOnceItsRunNoLongerAsks(t *testing.T) {
	t.Parallel()
	s := offering(t, proofs, "--offer", "lapse")
	for way, transport := range map[string]mcp.Transport{
		"http":  s.transport(),
		"stdin": &mcp.CommandTransport{Command: mcpCommand(t, t.TempDir(), "--server", s.URL, "--offer", "grant,lapse")},
	} {
		var meanwhile func()
		withdrawn := make(chan struct{}, 1)
		a := s.older(transport, func(ctx context.Context, form *mcp.ElicitParams) map[string]any {
			if strings.Contains(form.Message, "tags") { // grant's second form
				return map[string]any{"cents": 5, "tags": "[1]"}
			}
			meanwhile()
			<-ctx.Done()
			withdrawn <- struct{}{}
			return nil
		})
		for _, row := range [][5]string{
			{"answered", "grant", "answer", `{"context": {"verdict": "pay"}}`, "completed pay 5 [1]"},
			{"cancelled", "grant", "cancel", "", "cancelled"},
			{"moved", "lapse", "answer", `{"context": {"bell": true}}`, "completed too late"},
		} {
			id := way + "-" + row[0]
			meanwhile = func() { s.do("POST /v1/runs/"+id+"/"+row[2], row[3]) }
			if r := a.call(row[1], `{"id": "`+id+`"}`, row[4]); !strings.Contains(r.Note, "withdrawn") {
				t.Errorf("%s: the note is %q", id, r.Note)
			}
			<-withdrawn
		}
	}
}

func TestModelsAndTheirUsersAreToldOfSchemasAndOfWhatTheyMayCorrect(t *testing.T) {
	t.Parallel()
	s := offering(t, proofs, "--offer", "proof")
	const told = `{"run":"p","visit":1,"field":"address","from":"submitter","type":"map","schema":` + addressSchema + `},` +
		`{"run":"p","visit":1,"field":"stamp","from":"user","type":"int"},` +
		`{"run":"p","visit":1,"field":"shop","from":"submitter","type":"string","optional":true,"value":"Firebrick"}`
	if r := must(s.assistant())(t).call("proof", `{"id": "p"}`, "waiting"); schemas.JSON(r.Questions) != "["+told+"]" {
		t.Errorf("the model is told %s", schemas.JSON(r.Questions))
	}
	var form string
	a := s.older(s.transport(), func(_ context.Context, params *mcp.ElicitParams) map[string]any {
		form = schemas.JSON(params.RequestedSchema)
		return map[string]any{"stamp": 1, "total": "13", "shop": ""}
	})
	a.call("answer", `{"id": "p", "visit": 1, "context": {"address": {"town": "Leeds"}, "shop": "Kiln"}}`, "completed Kiln 13 true Leeds")
	for _, want := range []string{
		`"stamp":{"description":"It must fit the JSON Schema {\"minimum\":1}"`,
		`"paid":{"description":"A blank keeps true.","enum":["true","false"],"title":"paid","type":"string"}`, `"required":["stamp"]`,
	} {
		if !strings.Contains(form, want) {
			t.Errorf("the form lacks %s: %s", want, form)
		}
	}

	const send = `{"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "x"}]}}`
	body := s.do("POST /a2a/proof/message:send", send, "A2A-Version", "1.0").want(200).body
	if !strings.Contains(body, `"schema":`+addressSchema) || !strings.Contains(body, "must fit this JSON Schema") || !strings.Contains(body, `"value":"Firebrick"`) || secret(body) {
		t.Errorf("through A2A: %s", body)
	}
}
