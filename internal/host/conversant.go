package host

import (
	"context"

	"github.com/stagebell/stagebell/internal/protocol"
)

// Conversant is what a call that holds a conversation can ask of the mesh, beyond the SDK's methods.
type Conversant interface {
	// Recall returns whole entries, oldest first, back to those that a summary stands for.
	Recall(namespace string, last int) ([]protocol.MemoryEntry, error)
	Remember(namespace string, entry protocol.MemoryEntry) error
	// Compacted has the run's history say that the conversation was made smaller, and how.
	Compacted(how string) error
}

// ConversantOf returns the Conversant of the attempt that a context belongs to, or one that keeps nothing.
func ConversantOf(ctx context.Context) Conversant {
	if call, ok := ctx.Value(callKey{}).(Conversant); ok {
		return call
	}
	return forgetful{}
}

type forgetful struct{}

func (forgetful) Recall(string, int) ([]protocol.MemoryEntry, error) { return nil, nil }
func (forgetful) Remember(string, protocol.MemoryEntry) error        { return nil }
func (forgetful) Compacted(string) error                             { return nil }
