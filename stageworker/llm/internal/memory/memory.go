// Package memory keeps the earlier inputs and outputs of model agents, by namespace and thread, in the
// mesh or in Redis. Both hold a thread's newest [schemas.MaxMemoryEntries] entries, each cut by
// [protocol.MemoryEntry.Cut].
package memory

import (
	"cmp"
	"context"
	"fmt"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const defaultLast = 20

// Entry is what one call has left.
type Entry = protocol.MemoryEntry

// Store is one agent's memory. It is safe for concurrent use.
type Store interface {
	// Recall returns the last entries of the call's thread, oldest first, less its own and those that the
	// newest summary stands for.
	Recall(ctx context.Context, call *stageworker.Call) ([]Entry, error)
	// Remember keeps an entry under the call's Key. A second one for that key replaces the text of the
	// first, since it is the last attempt whose answer counts.
	Remember(ctx context.Context, call *stageworker.Call, entry Entry) error
	// Forget removes a named thread's entries, if they are kept outside the mesh with that namespace.
	Forget(ctx context.Context, mesh, thread string) error
	Close() error
}

// Open checks an agent's memory settings. It connects to nothing.
func Open(entry schemas.Memory, agent string) (Store, error) {
	s := scope{namespace: cmp.Or(entry.Namespace, agent), last: cmp.Or(entry.Last, defaultLast)}
	if s.last < 1 || s.last > schemas.MaxMemoryEntries {
		return nil, fmt.Errorf("memory.last is %d: it must be from 1 to %d", s.last, schemas.MaxMemoryEntries)
	}
	switch entry.Type {
	case "kv", "":
		return inMesh(s), nil
	case "redis":
		return openRedis(entry.URL, s)
	}
	return nil, fmt.Errorf("memory.type is %q: it must be kv or redis", entry.Type)
}

type scope struct {
	namespace string
	last      int
}

// inMesh goes through the call, and so ends with the call's own context.
type inMesh scope

func (m inMesh) Recall(ctx context.Context, _ *stageworker.Call) ([]Entry, error) {
	return host.ConversantOf(ctx).Recall(m.namespace, m.last)
}

func (m inMesh) Remember(ctx context.Context, _ *stageworker.Call, entry Entry) error {
	return host.ConversantOf(ctx).Remember(m.namespace, entry)
}

func (inMesh) Forget(context.Context, string, string) error { return nil }

func (inMesh) Close() error { return nil }
