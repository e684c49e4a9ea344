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
func (c *Call) Recall(namespace string, last int) (entries []schemas.MemoryEntry, _ error) {
	found, err := c.delivery.recall(protocol.MemoryRequest{Namespace: namespace, Last: last})
	for _, e := range found {
		entries = append(entries, schemas.MemoryEntry{Key: e.Key, Input: e.Input, Output: e.Output})
	}
	return entries, err
}

// Remember leaves this call's entry for later calls of its thread, and returns once that is on disk.
// A call has one entry in a namespace: a later attempt replaces its text. Each text is cut to [schemas.MaxMemoryBytes].
func (c *Call) Remember(namespace, input, output string) error {
	if c.delivery == nil {
		return nil
	}
	return hosted{c.delivery}.Remember(namespace, protocol.MemoryEntry{Input: input, Output: output})
}

func (d hosted) Recall(namespace string, last int) ([]protocol.MemoryEntry, error) {
	return d.recall(protocol.MemoryRequest{Namespace: namespace, Last: last, Whole: true})
}

func (d *delivery) recall(request protocol.MemoryRequest) (entries []protocol.MemoryEntry, _ error) {
	if d == nil {
		return nil, nil
	}
	for last := request.Last; ; {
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

func (d hosted) Remember(namespace string, entry protocol.MemoryEntry) error {
	if _, err := d.request(d.ctx, &protocol.Write{Op: protocol.OpRemember, Memory: protocol.Remembering(namespace, entry.Cut())}); err != nil {
		return fmt.Errorf("remembering: %w", err)
	}
	return nil
}

func (d hosted) Compacted(how string) error {
	note := &protocol.Compacted{N: int(d.q.w.holders.Add(1)), How: how}
	_, err := d.request(d.ctx, &protocol.Write{Op: protocol.OpAlive, Usage: d.spend(schemas.Usage{}), Compacted: note})
	return err
}
