// Package mcp is the door that makes each offered machine a tool of the Model Context Protocol, on HTTP and on standard input.
package mcp

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// newRevision is the first that has no sessions, and no requests from server to client.
const newRevision = "2026-07-28"

const instructions = `Each tool but wait, answer and cancel starts a durable run, which outlasts this connection. A run that has not ` +
	`ended needs wait or answer, with its id: to call its tool again would start another. Only a person can answer a question from "user".`

// server is the door for one caller.
type server struct {
	*doors.Caller
	// machines has the machine for each tool that starts one.
	machines map[string]string
	// described has the last [description] of each, by its name.
	described sync.Map
}

type description struct {
	*protocol.Machine
	made time.Time
}

// machine spares most starts a request. A listing gives no age, and so renews what they get.
func (s *server) machine(ctx context.Context, name string, age time.Duration) (*protocol.Machine, error) {
	if last, known := s.described.Load(name); known && time.Since(last.(description).made) < age {
		return last.(description).Machine, nil
	}
	m, err := s.Machine(ctx, name)
	if err == nil {
		s.described.Store(name, description{m, time.Now()})
	}
	return m, err
}

func newServer(c *doors.Caller) *sdk.Server {
	s := &server{Caller: c, machines: map[string]string{}}
	door := sdk.NewServer(&sdk.Implementation{Name: "stagebell", Version: c.Version}, &sdk.ServerOptions{
		Instructions: instructions,
		// The SDK answers for prompts and resources, with empty lists, so they must be declared.
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}, Prompts: &sdk.PromptCapabilities{}, Resources: &sdk.ResourceCapabilities{}},
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" }, // it depends on the role
	})
	own := s.ownTools()
	for _, t := range own {
		if c.May(t.needs) {
			door.AddTool(t.Tool, s.handler(t.do))
		}
	}
	for _, machine := range c.Offer {
		name := free(machine, "start_", func(name string) bool {
			return name != machine && slices.Contains(c.Offer, name) || slices.ContainsFunc(own, func(t tool) bool { return t.Name == name })
		})
		s.machines[name] = machine
		if c.May(topology.APIStart) {
			door.AddTool(&sdk.Tool{Name: name, InputSchema: object(nil)}, s.handler(s.start))
		}
	}
	door.AddReceivingMiddleware(s.describing)
	return door
}

// free puts a prefix before a name for as long as that is taken.
func free(name, prefix string, taken func(string) bool) string {
	for taken(name) {
		name = prefix + name
	}
	return name
}

// describing lists each machine as it is applied just now.
func (s *server) describing(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		list, isList := result.(*sdk.ListToolsResult)
		if !isList || err != nil {
			return result, err
		}
		tools := []*sdk.Tool{}
		for _, t := range list.Tools {
			if name, starts := s.machines[t.Name]; starts {
				m, err := s.machine(ctx, name, 0)
				if schemas.CodeOf(err) == schemas.CodeNotFound { // it has yet to be applied
					continue
				} else if err != nil {
					return nil, err
				}
				t = machineTool(t.Name, m)
			}
			tools = append(tools, t)
		}
		list.Tools = tools
		return list, nil
	}
}

// argument names one of a start's own arguments, which gives way to a field of that name.
func argument(m *protocol.Machine, name string) string {
	return free(name, "run_", func(name string) bool { return m.Fields()[name] != nil })
}

func machineTool(name string, m *protocol.Machine) *sdk.Tool {
	arguments := map[string]any{
		argument(m, "input"):  typed("string", "The text to work on."),
		argument(m, "thread"): typed("string", "Runs with the same thread share what their agents remember."),
		argument(m, "id"): typed("string", "A new and unique id for the run, of letters, digits, - and _. "+
			"With one, a call that is sent twice starts only one run."),
	}
	maps.Copy(arguments, m.Fields())
	return &sdk.Tool{Name: name, Description: m.Description, InputSchema: object(arguments), OutputSchema: resultSchema}
}

func typed(kind, description string) map[string]any {
	return map[string]any{"type": kind, "description": description}
}

func object(properties map[string]any, required ...string) map[string]any {
	schema := map[string]any{"type": "object", "properties": properties, "additionalProperties": false}
	if required != nil {
		schema["required"] = required
	}
	return schema
}
