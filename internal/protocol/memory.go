package protocol

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// MaxSummaryBytes bounds [MemoryEntry.Summary] and [MemoryEntry.Files], so that an entry fits in one part of a value.
const MaxSummaryBytes = 32 << 10

// MemoryEntry is what one call has left in its thread. A plain recall gives only what [schemas.MemoryEntry] has.
type MemoryEntry struct {
	Key    string `json:"key"`
	Input  string `json:"input"`
	Output string `json:"output"`
	// Tools is what the call did between the two, in a form of its agent's own.
	Tools string `json:"tools,omitempty"`
	// Files refers to what was attached to the input, likewise.
	Files string `json:"files,omitempty"`
	// Summary stands for the entry whose key is Through, and for all before that.
	Summary string `json:"summary,omitempty"`
	Through string `json:"through,omitempty"`
}

// Size is that of the entry's texts.
func (e MemoryEntry) Size() int {
	return len(e.Key) + len(e.Input) + len(e.Output) + len(e.Tools) + len(e.Files) + len(e.Summary) + len(e.Through)
}

// OnlySummary reports the entry of a call that has not got as far as an answer.
func (e MemoryEntry) OnlySummary() bool { return e.Summary != "" && e.Input == "" && e.Output == "" }

// Cut returns the entry with its input and output within [schemas.MaxMemoryBytes]. One that was longer ends in a mark that says so.
func (e MemoryEntry) Cut() MemoryEntry {
	for _, text := range [...]*string{&e.Input, &e.Output} {
		if len(*text) > schemas.MaxMemoryBytes {
			mark := fmt.Sprintf(" [cut from %d bytes]", len(*text))
			*text = codec.Cut(*text, schemas.MaxMemoryBytes-len("…")-len(mark)) + mark
		}
	}
	return e
}

// MemoryRequest is a recall or a remember. The thread and the key are those of the write's call.
type MemoryRequest struct {
	Namespace string `json:"namespace"`
	// Last is how many entries to recall.
	Last int `json:"last,omitempty"`
	// Before goes on with a recall: it is the key of the oldest entry so far.
	Before string `json:"before,omitempty"`
	// Whole asks a recall for all of each entry, and to stop at those that the newest summary stands for.
	Whole bool `json:"whole,omitempty"`

	// The rest is what to remember.
	Input   string `json:"input,omitempty"`
	Output  string `json:"output,omitempty"`
	Tools   string `json:"tools,omitempty"`
	Files   string `json:"files,omitempty"`
	Summary string `json:"summary,omitempty"`
	Through string `json:"through,omitempty"`
}

// Remembering is the request that leaves an entry in a namespace.
func Remembering(namespace string, e MemoryEntry) *MemoryRequest {
	return &MemoryRequest{Namespace: namespace, Input: e.Input, Output: e.Output, Tools: e.Tools, Files: e.Files, Summary: e.Summary, Through: e.Through}
}

// Entry is what the request leaves for the call with a key.
func (r *MemoryRequest) Entry(key string) MemoryEntry {
	return MemoryEntry{Key: key, Input: r.Input, Output: r.Output, Tools: r.Tools, Files: r.Files, Summary: r.Summary, Through: r.Through}
}
