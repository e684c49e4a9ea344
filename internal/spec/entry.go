package spec

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/stagebell/stagebell/schemas"
)

// EntryHash stands for all of an entry that its worker acts on, as it is written. It leaves out what the mesh
// enforces, so that a new limit puts no worker behind.
func EntryHash(entry schemas.Agent) string {
	entry.Description, entry.Retry, entry.Timeout, entry.Limit = "", nil, 0, schemas.Limit{}
	parts := []any{entry}
	for _, sub := range entry.SubAgents { // whose JSON is only a name
		parts = append(parts, sub.Description, sub.Remembers)
	}
	sum := sha256.Sum256([]byte(schemas.JSON(parts)))
	return hex.EncodeToString(sum[:12])
}
