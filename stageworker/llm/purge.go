package llm

import (
	"context"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/memory"
)

// PurgeThread removes what an agent remembers of a thread in Redis, for the mesh in a namespace. It does nothing
// for an agent whose memory is in the mesh, which the client's PurgeThread reaches.
func PurgeThread(ctx context.Context, entry schemas.Agent, namespace, thread string) error {
	if entry.Memory == nil {
		return nil
	}
	name := strings.TrimSuffix(entry.ID, spec.ModelSuffix)
	store, err := memory.Open(*entry.Memory, name)
	if err == nil {
		defer store.Close()
		err = store.Forget(ctx, namespace, thread)
	}
	if err != nil {
		return fmt.Errorf("agent %s: %w", name, err)
	}
	return nil
}
