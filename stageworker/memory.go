package stageworker

import (
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Namespace is that of the mesh which the call comes from. Threads of two meshes may have one name.
func (c *Call) Namespace() string {
	if c.delivery == nil {
		return string(subjects.Default)
	}
	return string(c.delivery.q.w.ns)
}

// Recall returns, oldest first, the last entries that other calls of this thread have left in a
// namespace of the mesh's memory.
func (c *Call) Recall(namespace string, last int) ([]schemas.MemoryEntry, error) {
	d := c.delivery
	var entries []schemas.MemoryEntry
	for request := (protocol.MemoryRequest{Namespace: namespace, Last: last}); d != nil; {
		reply, err := d.request(d.ctx, &protocol.Write{Op: protocol.OpRecall, Memory: &request})
		if err != nil {
			return nil, fmt.Errorf("recalling: %w", err)
		}
		entries = append(entries, reply.Entries...)
		if !reply.More || len(reply.Entries) == 0 {
			break
		}
		request.Last, request.Before = last-len(entries), entries[len(entries)-1].Key
	}
	slices.Reverse(entries)
	return entries, nil
}

// Remember leaves this call's entry for later calls of its thread, and returns once that is on disk.
// A call has one entry in a namespace: a later attempt replaces its text. See [schemas.MemoryEntry.Cut].
func (c *Call) Remember(namespace, input, output string) error {
	d := c.delivery
	if d == nil {
		return nil
	}
	entry := protocol.CutMemory(schemas.MemoryEntry{Input: input, Output: output})
	request := &protocol.MemoryRequest{Namespace: namespace, Input: entry.Input, Output: entry.Output}
	if _, err := d.request(d.ctx, &protocol.Write{Op: protocol.OpRemember, Memory: request}); err != nil {
		return fmt.Errorf("remembering: %w", err)
	}
	return nil
}
