package service

import (
	"slices"

	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Principal is who asks. The zero value may do everything.
type Principal struct {
	// Submitter, if set, may see only the runs that it started, and nothing private of those.
	Submitter string `json:"submitter,omitempty"`
	// User is the name of its key or token, if a door knows that. It is only for the history.
	User string `json:"user,omitempty"`
	// Role is set by a door that no NATS server guards.
	Role access.Role `json:"role,omitempty"`
	// OnlyOffered keeps it from starting anything but what is Offered.
	OnlyOffered bool     `json:"onlyOffered,omitempty"`
	Offered     []string `json:"offered,omitempty"`
}

// May reports whether the principal's role has an operation.
func (p Principal) May(e topology.Endpoint) bool { return p.Role == "" || p.Role.May(e) }

// MayStart reports whether a machine or agent is among those that the principal is offered.
func (p Principal) MayStart(name string) bool {
	return !p.OnlyOffered || slices.Contains(p.Offered, name)
}

// CheckStart is [Principal.MayStart] as a refusal.
func (p Principal) CheckStart(name string) error {
	if p.MayStart(name) {
		return nil
	}
	return protocol.Errorf(schemas.CodeRefused, "%q is not offered to submitters: serve needs --offer with its name", codec.Cut(name, schemas.MaxNameLength))
}

// owns reports whether a run is in a tree that the principal sees the root of.
func (p Principal) owns(record *stored.Record) bool {
	return p.sees(record) || record.Parent != nil && record.Parent.Submitter == p.Submitter
}

func (p Principal) sees(record *stored.Record) bool {
	return p.Submitter == "" || record.Submitter == p.Submitter
}
