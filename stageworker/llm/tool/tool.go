// Package tool makes Go functions into tools that a model agent can call.
package tool

import (
	"context"
	"encoding/json"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Tool is one thing that a model can call.
type Tool struct {
	// Name is any text. The agent maps it to one that providers accept.
	Name        string
	Description string
	// Parameters is the JSON Schema of an object. The agent checks arguments against it before Run.
	Parameters json.RawMessage
	// ReadOnly promises that a call has no effect, so that running it again after a crash is harmless.
	ReadOnly bool
	// Run returns the text for the model. An error or a panic goes back to the model too.
	Run func(ctx context.Context, call Call) (string, error)
	// Err is why [Func] could not make the tool. An agent that names it is refused with this error.
	Err error
}

// Call is one use of a tool.
type Call struct {
	Arguments json.RawMessage // an object
	// Key is the same if this use is run again after a crash, and differs for every other.
	Key string
	// Run, State and Attempt are those of the agent's own call.
	Run, State string
	Attempt    int
	// Attach adds an image or a PDF to the result, until Run returns. Only its Data is needed. The error says why
	// the model cannot be sent it. Attach is nil in a Call that no agent has made.
	Attach func(model.File) error
}
