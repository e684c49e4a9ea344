package service

import (
	"context"
	"slices"

	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Principal is who asks.
type Principal access.Principal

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

// Role says which role's operations the principal has, as its user's name shows.
func (*Service) Role(_ context.Context, who Principal, _ *struct{}) (protocol.RoleReply, error) {
	if who.Submitter != "" {
		return protocol.RoleReply{Role: string(access.Submitter)}, nil
	}
	return protocol.RoleReply{Role: string(access.RoleOf(who.User))}, nil
}

// owns reports whether a run is in a tree that the principal sees the root of.
func (p Principal) owns(record *stored.Record) bool {
	return p.sees(record) || record.Parent != nil && record.Parent.Submitter == p.Submitter
}

func (p Principal) sees(record *stored.Record) bool {
	if p.Model && record.Parent != nil { // which may have been given private values
		return false
	}
	return p.Submitter == "" || record.Submitter == p.Submitter
}

// outsider reports a principal that sees nothing private, and answers only what is asked of a submitter.
func (p Principal) outsider() bool { return p.Submitter != "" || p.Model }
