package reducer

import (
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
)

// JournalOf returns the id of the checkpoints of one of a record's calls.
func JournalOf(record *stored.Record, c *stored.Call) string {
	return protocol.JournalID(record.ID, (&Run{Record: record}).key(c))
}
