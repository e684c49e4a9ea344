package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// shortWait is how long a tool waits for its run, and longestWait leaves room in the minute after which clients give up.
	shortWait   = 20 * time.Second
	longestWait = 45 * time.Second
)

// tool is one of the door's own.
type tool struct {
	*sdk.Tool
	needs topology.Endpoint
	do    func(context.Context, *call) error
}

// call is one use of a tool.
type call struct {
	*sdk.CallToolRequest
	began time.Time
	run   *schemas.Run
	// repeat says that the start has found its run, and unnamed that the model does not know the run's id yet.
	repeat, unnamed bool
	// person is nil if there is none to be asked, or none any more.
	person *doors.Caller
	// lost tells the model of a form that has answered nothing.
	lost string
}

func (s *server) ownTools() []tool {
	id := typed("string", "The run's id.")
	return []tool{{needs: topology.APIWait, do: s.wait, Tool: &sdk.Tool{
		Name: "wait", Description: "Waits until a run has ended or has a question for you, and returns it. Call it again if it has neither.",
		InputSchema:  object(map[string]any{"id": id, "seconds": typed("number", fmt.Sprintf("How long at most, from 0 to %.0f, which is the default.", longestWait.Seconds()))}, "id"),
		OutputSchema: resultSchema,
	}}, {needs: topology.APIAnswer, do: s.answer, Tool: &sdk.Tool{
		Name: "answer", Description: `Answers a run's questions that are from "submitter", and returns the run. It cannot answer or approve for a person.`,
		InputSchema: object(map[string]any{
			"id": id, "context": typed("object", "A value for each field that is answered."),
			"visit": typed("integer", "The question's visit, which keeps the answer from being taken for a later question."),
			"run":   typed("string", "The question's run, if that is not the id."),
		}, "id", "context", "visit"),
		OutputSchema: resultSchema,
	}}, {needs: topology.APICancel, do: s.cancel, Tool: &sdk.Tool{
		Name: "cancel", Description: "Ends a run, and undoes its steps.",
		InputSchema: object(map[string]any{"id": id}, "id"), OutputSchema: resultSchema, Annotations: &sdk.ToolAnnotations{IdempotentHint: true},
	}}}
}

// handler gives every refusal to the model, which can often mend it.
func (s *server) handler(do func(context.Context, *call) error) sdk.ToolHandler {
	return func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		ctx, stop := whileHeard(ctx, request)
		defer stop()
		c := &call{CallToolRequest: request, began: time.Now(), person: s.personOf(request)}
		result, err := s.converse(ctx, c, do)
		if err == nil {
			return result, nil
		}
		if c.run != nil && schemas.CodeOf(err) == schemas.CodeUnavailable {
			err = fmt.Errorf("%w. The run goes on: call wait with the id %s", err, c.run.ID)
		}
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: err.Error()}}}, nil
	}
}

func (c *call) decode(into any) error {
	if len(bytes.TrimSpace(c.Params.Arguments)) == 0 {
		return nil
	}
	if err := codec.DecodeJSON(c.Params.Arguments, into); err != nil {
		return doors.Invalid("the arguments do not fit the tool's schema: %s", codec.Misfit(err))
	}
	return nil
}

// await waits until the run has ended, or asks somebody.
func (s *server) await(ctx context.Context, c *call) error {
	run, err := s.Await(ctx, c.run, time.Now().Add(shortWait), protocol.UntilAsked)
	if err == nil {
		c.run = run
	}
	return err
}

func (s *server) start(ctx context.Context, c *call) error {
	var given map[string]any
	if err := c.decode(&given); err != nil {
		return err
	}
	m, err := s.machine(ctx, s.machines[c.Params.Name], time.Second)
	if err != nil {
		return err
	}
	maps.DeleteFunc(given, func(_ string, v any) bool { return v == nil }) // as some models write what they leave out
	take := func(name string) string {
		name = argument(m, name)
		value, errValue := codec.Plain(given[name])
		delete(given, name)
		if errValue != nil {
			err = doors.Invalid("%s: %v", name, errValue)
		}
		return codec.Text(value)
	}
	takeName := func(name string) string {
		switch given[argument(m, name)].(type) {
		case nil, string, json.Number:
			return take(name)
		}
		err = doors.Invalid("%s must be a string", argument(m, name)) // all who wrote [] for none would share one
		return ""
	}
	start := doors.Start{Machine: m.Name, ID: takeName("id"), Input: take("input"), Thread: takeName("thread"), Fields: doors.Fields{Typed: given}, Wait: true}
	if start.ID == "" {
		start.ID, c.unnamed = apicall.NewID(), true
	}
	if err == nil {
		c.run, c.repeat, err = s.Start(ctx, start)
	}
	if schemas.CodeOf(err) == schemas.CodeUnavailable {
		return fmt.Errorf("%w. The run may have started: call again with the same arguments, and %s as %s", err, start.ID, argument(m, "id"))
	} else if err != nil {
		return err
	}
	return s.await(ctx, c)
}

func (s *server) wait(ctx context.Context, c *call) error {
	given := struct {
		ID      string  `json:"id"`
		Seconds float64 `json:"seconds"`
	}{Seconds: longestWait.Seconds()}
	if err := c.decode(&given); err != nil {
		return err
	}
	run, err := s.Show(ctx, given.ID)
	if err != nil {
		return err
	}
	wait := time.Duration(max(0, min(given.Seconds, longestWait.Seconds())) * float64(time.Second))
	until := protocol.UntilSubmitter
	if c.person != nil {
		until = protocol.UntilAsked
	}
	c.run, err = s.Await(ctx, run, c.began.Add(wait), until)
	return err
}

func (s *server) answer(ctx context.Context, c *call) error {
	var given struct {
		ID      string         `json:"id"`
		Run     string         `json:"run"`
		Visit   int            `json:"visit"`
		Context map[string]any `json:"context"`
	}
	if err := c.decode(&given); err != nil {
		return err
	}
	run, err := s.Show(ctx, given.ID)
	if err != nil {
		return err
	}
	answer := doors.Answer{To: given.Run, Visit: given.Visit, Who: "a model, through MCP", Fields: doors.Fields{Typed: given.Context}}
	if given.Visit != 0 { // else the same answer may be meant for a later question
		answer.To = cmp.Or(given.Run, run.ID) // each child counts its own visits
		answer.Request = doors.Digest(s.User(), answer.To, given.Visit, given.Context)
	}
	if c.run, err = s.Answer(ctx, run, answer); err == nil {
		return s.await(ctx, c)
	}
	switch i := slices.IndexFunc(run.Waiting, func(w schemas.Waiting) bool { return given.Context[w.Field] != nil }); {
	case i < 0:
	case forUser(run.Waiting[i]):
		err = fmt.Errorf("%w. Only a person can answer that: call wait", err)
	case doors.ForCaller(run.Waiting[i]) && given.Run == "" && run.Waiting[i].Run != run.ID:
		err = fmt.Errorf("%w. Give the question's run, which is %s", err, run.Waiting[i].Run)
	}
	return err
}

func (s *server) cancel(ctx context.Context, c *call) error {
	var given struct {
		ID string `json:"id"`
	}
	err := c.decode(&given)
	if err == nil {
		c.run, err = s.Show(ctx, given.ID)
	}
	if err == nil && c.run.Status != schemas.StatusCancelled {
		c.run, err = s.Cancel(ctx, c.run)
	}
	return err
}
