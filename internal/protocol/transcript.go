package protocol

import "encoding/json"

// TranscriptItem is one entry of a transcript. One that is too large for a message comes as the pieces of its JSON, each
// but the last with More.
type TranscriptItem struct {
	Entry json.RawMessage `json:"entry,omitempty"`
	Piece []byte          `json:"piece,omitempty"`
	More  bool            `json:"more,omitempty"`
	// Cut is set in place of pieces for a request with Brief.
	Cut bool `json:"cut,omitempty"`
}

// Joiner makes entries of items.
type Joiner struct{ pieces []byte }

// Add returns the entry that an item completes, or nil.
func (j *Joiner) Add(item TranscriptItem) (entry json.RawMessage) {
	if item.Piece == nil {
		return item.Entry
	}
	j.pieces = append(j.pieces, item.Piece...)
	if !item.More {
		entry, j.pieces = j.pieces, nil
	}
	return entry
}

// Open reports whether an entry is incomplete.
func (j *Joiner) Open() bool { return j.pieces != nil }
