package spec

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// EntryHash is a hash of the keys of an entry that its worker acts on, before variables are expanded. It leaves out what the mesh
// enforces, so that a new limit puts no worker behind.
func EntryHash(entry schemas.Agent) string {
	entry.Description, entry.Retry, entry.Timeout, entry.Limit = "", nil, 0, schemas.Limit{}
	parts := []any{entry}
	for _, sub := range entry.SubAgents { // whose JSON is only a name
		parts = append(parts, sub.Description, sub.Remembers)
	}
	sum := sha256.Sum256([]byte(schemas.JSON(parts)))
	return hex.EncodeToString(sum[:12]) + gatesOf(entry)
}

// gatesMark comes before the part of a hash that stands for the entry's approvals and hidden arguments.
const gatesMark = "-gates-"

func gatesOf(entry schemas.Agent) string {
	gates := map[string]any{}
	for _, t := range entry.Tools {
		if t.NeedsApproval != "" || len(t.With) > 0 {
			gates[t.Name] = []any{t.NeedsApproval, t.With}
		}
	}
	if len(gates) == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(schemas.JSON(gates)))
	return gatesMark + hex.EncodeToString(sum[:6])
}

// LacksGates reports whether the applied entry has approvals or hidden arguments, and a worker's entry has not the same.
// Both are given by their [EntryHash].
func LacksGates(hash, applied string) bool {
	_, own, _ := strings.Cut(hash, gatesMark)
	_, wanted, _ := strings.Cut(applied, gatesMark)
	return wanted != "" && own != wanted
}
