package service

import (
	"context"
	"encoding/json"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Machine is what can be started.
type Machine = protocol.Machine

// Machines returns a page of those that a principal may start, by name.
func (s *Service) Machines(ctx context.Context, who Principal, request schemas.PageRequest) (*schemas.Page[Machine], error) {
	if err := s.Catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	page, version := newPager[Machine](request.Limit), s.Catalog.Version()
	for _, applied := range s.Catalog.List(version) {
		if applied.Name < request.Cursor || !who.MayStart(applied.Name) {
			continue
		}
		m, err := s.describe(ctx, who, applied.Name, version)
		if err != nil {
			return nil, err
		}
		if !page.add(*m, m.Name) {
			break
		}
	}
	return &page.Page, nil
}

// Machine returns one that a principal may start.
func (s *Service) Machine(ctx context.Context, who Principal, name string) (*Machine, error) {
	if !who.MayStart(name) {
		return nil, protocol.Errorf(schemas.CodeNotFound, "%v", who.CheckStart(name))
	}
	if err := s.Catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	return s.describe(ctx, who, name, s.Catalog.Version())
}

// Describe is [Service.Machine] as an operation.
func (s *Service) Describe(ctx context.Context, who Principal, request *protocol.MachineRequest) (*Machine, error) {
	return s.Machine(ctx, who, request.Name)
}

func (s *Service) describe(ctx context.Context, who Principal, name string, version uint64) (*Machine, error) {
	definition := s.Catalog.Find(name, version)
	if definition == nil && (who.OnlyOffered || who.outsider()) { // the catalog would suggest other names
		return nil, protocol.Errorf(schemas.CodeNotFound, "%s is offered, but has not been applied", name)
	} else if definition == nil {
		return nil, s.Catalog.Unknown(name, version)
	}
	callee, err := s.Catalog.Callee(ctx, name, version)
	if err != nil {
		return nil, err
	}
	var source schemas.Source
	if err := refs.Unpack(definition.Source, s.Store.Loader(ctx, stored.Tree{}), &source); err != nil {
		return nil, err
	}
	return &Machine{
		Name: name, Agent: callee.Machine == nil, Revision: s.Catalog.Revision(name, version),
		Description: descriptionOf(source), InputSchema: inputSchema(callee.Runs(false)),
	}, nil
}

// descriptionOf is empty for an agent, whose description stays with its workers.
func descriptionOf(source schemas.Source) string {
	var file struct{ FSM struct{ Description string } }
	_ = json.Unmarshal([]byte(source.Text), &file) // it has been compiled
	return file.FSM.Description
}

func inputSchema(m *compiled.Machine) map[string]any {
	properties := map[string]any{}
	for _, f := range m.Fields {
		if !f.Input {
			continue
		}
		schema := fieldtype.Schema(f.Field)
		if f.Default != nil && !f.Private {
			schema["default"] = f.Default
		}
		properties[f.Name] = schema
	}
	return map[string]any{"type": "object", "properties": properties, "additionalProperties": false}
}
