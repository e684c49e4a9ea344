package gateway

import (
	"context"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// definitions compiles each machine once for a page.
type definitions struct {
	site  *site
	known map[definition]*compiled.Machine
}

type definition struct {
	name    string
	catalog uint64
	outer   bool
}

func (s *site) definitions() definitions { return definitions{s, map[definition]*compiled.Machine{}} }

func (d definitions) of(ctx context.Context, run *schemas.Run) (m *compiled.Machine, err error) {
	key := definition{run.Machine, run.Catalog, run.Outer}
	if d.known[key] == nil {
		d.known[key], err = d.site.compile(ctx, run.Machine, run.Catalog, run.Outer)
	}
	return d.known[key], err
}

// compile returns a machine as of a catalog, or for 0 the newest.
func (s *site) compile(ctx context.Context, name string, catalog uint64, outer bool) (*compiled.Machine, error) {
	source, err := s.c.Source(ctx, name, catalog)
	if err != nil {
		return nil, err
	}
	callee, err := machine.Compile(source)
	if err != nil {
		return nil, err
	}
	return callee.Runs(outer), nil
}
