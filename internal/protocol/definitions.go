package protocol

import "github.com/stagebell/stagebell/schemas"

// ApplyRequest makes definitions the newest of their names, all or nothing. The reply lists an
// [schemas.Applied] for each.
type ApplyRequest struct {
	Sources []schemas.Source `json:"sources,omitempty"`
	// SourcesRef replaces Sources that are too large for a message: they are packed, and put with no Run.
	SourcesRef *schemas.Ref `json:"sourcesRef,omitempty"`
	// StartUp leaves out each source that the last start-up with its name gave too.
	StartUp bool `json:"startUp,omitempty"`
	// DryRun changes nothing, and finds the runs that would be stranded.
	DryRun bool `json:"dryRun,omitempty"`
}

// DefinitionsRequest asks for a page of [schemas.Applied], by name.
type DefinitionsRequest struct {
	Name string `json:"name,omitempty"` // empty is all
	// Catalog counts the mesh's applies. A run keeps the definitions as of its start. Zero is now.
	Catalog uint64 `json:"catalog,omitempty"`
	schemas.PageRequest
}

// RollbackRequest makes an earlier revision of a name the newest. The reply lists its [schemas.Applied].
type RollbackRequest struct {
	Name string `json:"name"`
	// Revision is by default the one before. A request without it is not safe to repeat: a dry run tells the number.
	Revision int  `json:"revision,omitempty"`
	DryRun   bool `json:"dryRun,omitempty"`
}

// RemoveRequest removes definitions, all or nothing. The reply lists an [schemas.Applied] for each, and for those
// that were nested in them.
type RemoveRequest struct {
	Names  []string `json:"names"`
	DryRun bool     `json:"dryRun,omitempty"`
}

// RevisionsRequest asks for a page of [schemas.Applied] with their live runs: every revision of a name or, with
// none, the newest of each.
type RevisionsRequest struct {
	Name string `json:"name,omitempty"`
	schemas.PageRequest
}
