package service

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// namedRuns is how many of a machine's stranded runs a reply names.
const namedRuns = 20

// pin is the live runs that stand in one state with the same definitions.
type pin struct {
	index.Pin
	index.Pinned
	view *catalog.View
}

// pins are in the order of their oldest runs.
type pins []pin

// pins has every run that was acknowledged before the call, of the machines that pass a test.
func (s *Service) pins(ctx context.Context, passes func(machine string) bool) (all pins, _ error) {
	if _, err := s.query(ctx, schemas.Filter{Live: true}); err != nil {
		return nil, err
	}
	found, err := s.Store.Index.Pins(ctx, passes, namedRuns)
	if err = cmp.Or(err, s.Catalog.Refresh(ctx)); err != nil {
		return nil, err
	}
	newest, views := s.Catalog.Version(), map[uint64]*catalog.View{}
	for key, pinned := range found {
		version := min(cmp.Or(key.Catalog, newest), newest)
		if views[version] == nil {
			views[version] = s.Catalog.View(ctx, version)
		}
		all = append(all, pin{key, pinned, views[version]})
	}
	slices.SortFunc(all, func(a, b pin) int { return byStart(a.Oldest[0], b.Oldest[0]) })
	return all, nil
}

func byStart(a, b schemas.Summary) int {
	return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID))
}

func (all pins) checkUnneeded(names map[string]bool) error {
	for _, p := range all {
		needs := p.view.Needs(p.Machine, p.State)
		if p.view.Err != nil {
			return p.view.Err
		}
		needs[p.Machine] = true
		for _, name := range slices.Sorted(maps.Keys(needs)) {
			if names[name] {
				return protocol.Errorf(schemas.CodeRefused, "%s stays, since the live run %s needs it: let the runs of %s end, or cancel them",
					name, p.Oldest[0].ID, p.Machine)
			}
		}
	}
	return nil
}

// findStranded notes, for each machine of a plan, the live runs that may yet call an agent which it leaves without a worker.
func (s *Service) findStranded(ctx context.Context, plan *catalog.Plan) error {
	rows := map[string]*schemas.Applied{}
	for i := range plan.Applied {
		rows[plan.Applied[i].Name] = &plan.Applied[i]
	}
	all, err := s.pins(ctx, func(machine string) bool { return rows[machine] != nil })
	unserved, oldest := plan.Unserved(s.Roster.Serves), map[string][]schemas.Summary{}
	for _, p := range all {
		row, before := rows[p.Machine], len(rows[p.Machine].Unserved)
		for agent := range p.view.Needs(p.Machine, p.State) {
			if unserved(p.view, agent) {
				row.Unserved = append(row.Unserved, agent)
			}
		}
		if len(row.Unserved) > before {
			row.Stranded, oldest[p.Machine] = row.Stranded+p.Runs, append(oldest[p.Machine], p.Oldest...)
		}
		err = cmp.Or(err, p.view.Err)
	}
	for machine, runs := range oldest {
		row := rows[machine]
		row.Unserved = slices.Compact(slices.Sorted(slices.Values(row.Unserved)))
		slices.SortFunc(runs, byStart)
		for _, run := range runs[:min(len(runs), namedRuns)] {
			row.StrandedRuns = append(row.StrandedRuns, run.ID)
		}
	}
	return cmp.Or(err, plan.Before.Err, plan.After.Err)
}
