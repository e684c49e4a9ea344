package protocol

import "github.com/stagebell/stagebell/schemas"

// ModelHeader says, with any value, that a key's holder passes on the request of a model.
const ModelHeader = "Stagebell-Model"

// Machine is what can be started, as a caller needs to know it.
type Machine struct {
	Name        string `json:"name"`
	Agent       bool   `json:"agent,omitempty" doc:"It is an agent that workers serve, and a run of it is one call."`
	Revision    int    `json:"revision"`
	Description string `json:"description,omitempty"`
	// InputSchema has the input fields.
	InputSchema schemas.Fields `json:"inputSchema" doc:"The JSON Schema of a start's context."`
}

// Fields has the JSON Schema of each input field.
func (m *Machine) Fields() map[string]any {
	fields, _ := m.InputSchema["properties"].(map[string]any)
	return fields
}

// MachineRequest names a machine or an agent to describe.
type MachineRequest struct {
	Name string `json:"name"`
}

// RoleReply has the role of the key that asks, unless that may do everything.
type RoleReply struct {
	Role string `json:"role,omitempty"`
}
