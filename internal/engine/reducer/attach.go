package reducer

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// attached returns the blobs that go with a call: those that its state names, or in a preset, those that its caller's did.
func (r *Run) attached(c *stored.Call) (list []stored.Attached) {
	var fields []*compiled.Field
	switch {
	case c.Role == stored.RoleTurn:
		fields = r.state().Attach
	case c.Role != stored.RoleWork:
	case r.machine.Preset && r.Parent != nil:
		return r.Parent.Attach
	default:
		fields = declared(r.state(), c.Index).Attach
	}
	for _, f := range fields {
		list = append(list, stored.Attached{Field: f.Name, Blob: r.Context[f.Name].Ref})
	}
	return list
}

// attach puts a call's blobs into the context of its summon, private or not.
func (r *Run) attach(s *schemas.Summon, c *stored.Call) {
	for _, a := range r.attached(c) {
		s.Attach = append(s.Attach, a.Field)
		if _, taken := s.Context[a.Field]; taken || a.Blob == nil {
			continue
		}
		if s.Context == nil {
			s.Context = map[string]schemas.Value{}
		}
		s.Context[a.Field] = schemas.Value{Ref: a.Blob}
	}
}

// checkAttached refuses a call whose blobs would reach no agent.
func (r *Run) checkAttached(c *stored.Call) *schemas.Error {
	child := r.machineOf(c.Callee)
	if child == nil || child.Preset || r.machine.Preset || len(r.attached(c)) == 0 {
		return nil
	}
	return asError(schemas.KindFailed, fmt.Errorf("attach is for a model agent, and %s is a machine: pass the blob in with, and attach it there", c.Callee))
}
