package reducer

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// A finished call is made again, under a key of its own, if a retry changes what it is asked. That is known by
// working out what it is asked twice: before the retry's values are stored, and when the work begins again.

// callReads returns the fields that go into a call.
func callReads(s *compiled.State, call *compiled.Call) (fields []string) {
	for _, t := range []*expr.Template{call.Chosen, s.Description, call.Input} {
		if t != nil {
			fields = append(fields, t.Reads().Fields...)
		}
	}
	for _, b := range call.With {
		fields = append(fields, b.Value.Reads().Fields...)
	}
	for _, f := range call.Attach {
		fields = append(fields, f.Name)
	}
	return fields
}

// askDigest returns a digest of all in a call that new values could change.
func (s scope) askDigest(state *compiled.State) string {
	call := declared(state, s.index)
	parts := []any{s.Visit.Input, s.Visit.With}
	for _, t := range []*expr.Template{call.Chosen, state.Description, call.Input} {
		if t == nil || len(t.Reads().Fields) == 0 {
			continue
		}
		if v, ok := s.passed(t.Sole()); ok {
			parts = append(parts, v)
		} else {
			text, err := t.Text(s)
			parts = append(parts, text, err == nil)
		}
	}
	for _, b := range call.With {
		offer, err := s.offer(b.Value)
		parts = append(parts, offer.Value, err == nil)
	}
	for _, f := range call.Attach {
		parts = append(parts, s.Context[f.Name])
	}
	return digest(codec.Pack(parts))
}

// askDigests returns what each finished call would be asked, by its index. A loop counts once it can go no further.
func (r *Run) askDigests(s *compiled.State) (map[int]string, error) {
	visit := &r.Visit
	results, _, errResults := r.results()
	items, errItems := r.packedItems(visit.AllItems)
	if err := errors.Join(errResults, errItems); err != nil {
		return nil, err
	}
	var finished []int
	for _, result := range results {
		finished = append(finished, indexOf(result))
	}
	for i := 0; !isFanOut(s) && i < min(visit.Succeeded, len(s.Calls)); i++ {
		finished = append(finished, i)
	}
	record, then := *r.Record, *r
	then.Record, then.now = &record, r.Started
	if visit.Found != nil {
		visit.Found.RestoreTo(&record)
	}
	asks := make(map[int]string, len(finished))
	for _, i := range finished {
		seen := scope{Run: &then, index: i}
		if i < len(items) {
			if err := codec.Unpack(items[i], &seen.item); err != nil {
				return nil, err
			}
		}
		asks[i] = seen.askDigest(s)
	}
	r.values = then.values
	return asks, nil
}

// keepAsked notes what the finished calls were asked, unless an earlier retry has, and has not come to the work.
func (r *Fold) keepAsked(s *compiled.State) error {
	visit := &r.Visit
	midway := s.Kind == compiled.Loop && visit.Step <= stored.StepWork && visit.Succeeded < visit.Total
	if visit.Asked.Count > 0 || midway {
		return nil
	}
	asks, err := r.askDigests(s)
	var asked []stored.Call
	for _, i := range slices.Sorted(maps.Keys(asks)) {
		asked = append(asked, stored.Call{Index: i, Item: asks[i]})
	}
	visit.Asked = stack(&r.values, asked)
	return err
}

// outdated returns the indexes of the finished calls that are asked something else now.
func (r *Run) outdated(s *compiled.State) (outdated map[int]bool, err error) {
	if r.Visit.Asked.Count == 0 {
		return nil, nil
	}
	asked, errAsked := refs.ReadLog[stored.Call](r.Visit.Asked, r.values.part)
	asks, errAsks := r.askDigests(s)
	outdated = map[int]bool{}
	for _, c := range asked {
		if now, finished := asks[c.Index]; finished && now != c.Item {
			outdated[c.Index] = true
		}
	}
	return outdated, errors.Join(errAsked, errAsks)
}

// dropOutdated forgets the results of outdated calls. A loop begins again from its first round.
func (r *Fold) dropOutdated(s *compiled.State) error {
	visit := &r.Visit
	outdated, err := r.outdated(s)
	visit.Asked = (schemas.Log{})
	if err != nil || len(outdated) == 0 {
		return err
	}
	if !isFanOut(s) {
		outdated, visit.Succeeded = map[int]bool{0: true}, 0
		if visit.Found != nil {
			visit.Found.RestoreTo(r.Record)
		}
	}
	for _, i := range slices.Sorted(maps.Keys(outdated)) {
		r.values.push(&visit.Again, inlineBytes, codec.Pack(&stored.Call{Index: i, Item: "again " + strconv.Itoa(r.Attempts)}))
	}
	if !isFanOut(s) {
		return nil
	}
	return r.dropResults(func(i int) bool { return outdated[i] })
}

// again returns what goes into the keys of the calls that are made again, by their index.
func (r *Run) again() (map[int]string, error) {
	if r.Visit.Again.Count == 0 {
		return nil, nil
	}
	calls, err := refs.ReadLog[stored.Call](r.Visit.Again, r.values.part)
	items := make(map[int]string, len(calls))
	for _, c := range calls {
		items[c.Index] = c.Item
	}
	return items, err
}

// givenDigest goes into the key of a child's call. It covers what the call takes from the fields that the parent
// gave: its item, or else those values. So it is the same in each attempt at the parent's call, and differs if a
// retry starts the child with other values.
func (r *Run) givenDigest(s *compiled.State, call *compiled.Call, seen scope) string {
	if r.Parent == nil || r.Life == "" {
		return ""
	}
	var parts []any
	given := func(name string) bool { return r.Writers[name] == byStart }
	var listed []string
	if s.Kind == compiled.ForEach {
		listed = s.Items.Reads().Fields
		if slices.ContainsFunc(listed, given) {
			parts = append(parts, seen.item)
		}
	}
	for _, name := range callReads(s, call) {
		if given(name) && !slices.Contains(listed, name) {
			parts = append(parts, r.Context[name])
		}
	}
	if parts == nil {
		return ""
	}
	return digest(codec.Pack(parts))
}
