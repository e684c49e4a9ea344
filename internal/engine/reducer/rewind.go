package reducer

import (
	"errors"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// rewindWork makes every call of the visit that has no result one that is yet to begin.
func (r *Fold) rewindWork(s *compiled.State) error {
	visit := &r.Visit
	if err := r.dropOutdated(s); err != nil {
		return err
	}
	halted, errHalted := refs.ReadLog[stored.Call](visit.Halted, r.values.part)
	waiting, errRedo := refs.ReadLog[stored.Call](visit.Redo, r.values.part)
	results, _, errResults := r.results()
	all, errItems := r.packedItems(visit.AllItems)
	first, errFirst := r.packedItems(visit.FirstItems)
	again, errAgain := r.again()
	if err := errors.Join(errHalted, errRedo, errResults, errItems, errFirst, errAgain); err != nil {
		return err
	}
	halted, visit.Halted = settled(halted), schemas.Log{}
	halted = slices.DeleteFunc(halted, func(c stored.Call) bool {
		if c.Role == stored.RoleNeed { // for when its caller names it again
			r.values.push(&visit.Halted, inlineBytes, codec.Pack(&c))
		}
		return c.Role == stored.RoleNeed
	})
	if !isFanOut(s) {
		visit.Begun = visit.Succeeded
		r.offerHalted(halted...)
		return nil
	}
	children, finished := map[int]stored.Call{}, map[int]bool{}
	for _, c := range slices.Concat(waiting, halted) {
		children[c.Index] = c
	}
	for _, result := range results {
		finished[indexOf(result)] = true
	}
	var redo []stored.Call
	var items []codec.Packed
	for i := range visit.Total {
		if finished[i] {
			continue
		}
		c := children[i]
		c.Index, c.Item = i, again[i]
		if s.Kind == compiled.ForEach {
			items = append(items, all[i])
			if len(first) > 0 && (i >= len(first) || !slices.Equal(all[i], first[i])) {
				c.Item += digest(all[i])
			}
		}
		redo = append(redo, c)
	}
	visit.Redo, visit.Items = stack(&r.values, redo), stack(&r.values, items)
	visit.Begun, visit.Failed = len(results), len(results)-visit.Succeeded
	return nil
}

// packedItems returns the items of a [stack], in their order.
func (r *Run) packedItems(log schemas.Log) ([]codec.Packed, error) {
	items, err := refs.Items(log, r.values.part)
	slices.Reverse(items)
	return items, err
}

// dropReplaced forgets the results of a forEach whose places have other items now, or none.
func (r *Fold) dropReplaced(items []any) error {
	visit := &r.Visit
	old, err := r.packedItems(visit.AllItems)
	if err != nil {
		return err
	}
	if visit.FirstItems.Count == 0 {
		visit.FirstItems = visit.AllItems
	}
	return r.dropResults(func(i int) bool { return i >= len(items) || !slices.Equal(codec.Pack(items[i]), old[i]) })
}

func (r *Fold) dropResults(drop func(index int) bool) error {
	visit := &r.Visit
	results, _, err := r.results()
	if err != nil {
		return err
	}
	visit.Results, visit.Succeeded = schemas.Log{}, 0
	for _, result := range results {
		if !drop(indexOf(result)) {
			r.values.push(&visit.Results, inlineBytes, codec.Pack(result))
			if entry(result, "error") == nil {
				visit.Succeeded++
			}
		}
	}
	return nil
}

// takeRedo makes c the fan-out's next call, if a retry has made that another than the next in line.
func (r *Fold) takeRedo(c *stored.Call) error {
	if r.Visit.Redo.Count == 0 {
		return nil
	}
	var redo stored.Call
	err := r.values.pop(&r.Visit.Redo, &redo)
	c.Index, c.Item = redo.Index, redo.Item
	r.offerHalted(redo)
	return err
}
