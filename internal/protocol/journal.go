package protocol

import (
	"crypto/sha256"
	"fmt"

	"github.com/stagebell/stagebell/schemas"
)

// JournalPrefix begins the id of a call's journal, which only its worker may store.
const JournalPrefix = schemas.UploadPrefix + "-journal-"

// JournalID names the stored value whose parts are a call's checkpoints.
func JournalID(run, key string) string {
	sum := sha256.Sum256([]byte(run + " " + key))
	return fmt.Sprintf("%s%x", JournalPrefix, sum[:16])
}

// JournalEntry is one part of a journal, as the Go SDK writes it.
type JournalEntry struct {
	V int `json:"v"`
	// Holder makes two holders' entries differ, so that the mesh refuses the second even with equal data.
	Holder string       `json:"holder"`
	Data   []byte       `json:"data,omitempty"`
	Ref    *schemas.Ref `json:"ref,omitempty"` // in place of Data
	// Input is a hash of what the call was asked. Anew voids all entries before this one.
	Input []byte `json:"input,omitempty"`
	Anew  bool   `json:"anew,omitempty"`
}
