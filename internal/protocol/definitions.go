package protocol

import "github.com/stagebell/stagebell/schemas"

// ApplyRequest makes definitions the newest of their names, all or nothing. The reply lists an
// [schemas.Applied] for each.
type ApplyRequest struct {
	Sources []schemas.Source `json:"sources,omitempty"`
	// SourcesRef replaces Sources that are too large for a message: they are packed, and put with no Run.
	SourcesRef *schemas.Ref `json:"sourcesRef,omitempty"`
}

// DefinitionsRequest asks for a page of [schemas.Applied], by name.
type DefinitionsRequest struct {
	Name string `json:"name,omitempty"` // empty is all
	// Catalog counts the mesh's applies. A run keeps the definitions as of its start. Zero is now.
	Catalog uint64 `json:"catalog,omitempty"`
	schemas.PageRequest
}
