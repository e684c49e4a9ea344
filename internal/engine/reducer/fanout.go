package reducer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func isFanOut(s *compiled.State) bool {
	return s.Kind == compiled.Parallel || s.Kind == compiled.ForEach
}

func (r *Run) fanningOut() bool { return r.Visit.Step == stored.StepWork && isFanOut(r.state()) }

// listItems fixes what a forEach runs over. The items are stacked, so that taking the next one
// reads one small chunk at most.
func (r *Fold) listItems(s *compiled.State) *schemas.Error {
	listed := r.Visit.AllItems.Count > 0
	if listed && !reads(s.Items.Reads(), r.Visit.Changed...) {
		return nil
	}
	items, err := s.Items.List(scope{Run: r.Run})
	if err != nil {
		return asError(schemas.KindExpression, err)
	}
	if len(items) > schemas.MaxItems {
		return errorOf(schemas.KindFailed, "forEach has %d items, more than the limit of %d", len(items), schemas.MaxItems)
	}
	if len(items) > 0 && s.Join.Need > len(items) {
		return errorOf(schemas.KindFailed, "join needs %d successes, but forEach has only %d items", s.Join.Need, len(items))
	}
	if listed {
		if err := r.dropReplaced(items); err != nil {
			return asError(schemas.KindFailed, err)
		}
	}
	r.Visit.Total, r.Visit.Items = len(items), stack(&r.values, items)
	if r.Visit.Items.Bytes > inlineBytes/4 { // so that the copy below is only a reference
		r.values.push(&r.Visit.Items, 0)
	}
	r.Visit.AllItems = r.Visit.Items
	return nil
}

// stack returns a log from which items pop in their order.
func stack[T any](values *store, items []T) (log schemas.Log) {
	var chunk [][]byte
	size := 0
	for i, item := range slices.Backward(items) {
		chunk = append(chunk, codec.Pack(item))
		size += len(chunk[len(chunk)-1])
		if size > inlineBytes || i == 0 {
			values.push(&log, inlineBytes, chunk...)
			chunk, size = nil, 0
		}
	}
	return log
}

// fanOut keeps the state's slots full until its join is met.
func (r *Fold) fanOut(s *compiled.State) (done bool, err *schemas.Error) {
	visit := &r.Visit
	width := min(cmp.Or(s.Concurrency, schemas.MaxConcurrency), visit.Total)
	for !r.joined(s) {
		if visit.Begun == visit.Total || visit.Begun-visit.Succeeded-visit.Failed >= width {
			return false, nil
		}
		c := stored.Call{Index: visit.Begun}
		visit.Begun, r.changed = visit.Begun+1, true
		cause := r.takeRedo(&c)
		seen := scope{Run: r.Run, index: c.Index}
		if s.Kind == compiled.ForEach && cause == nil {
			cause = r.values.pop(&visit.Items, &seen.item)
		}
		if cause != nil {
			return false, errorOf(schemas.KindFailed, "item %d cannot be read: %v", seen.index, cause)
		}
		if err := r.openWork(s, c, seen, inlineFor(width)); err != nil {
			return false, err
		}
	}
	r.cancelCalls(nil)
	return true, r.gather(s)
}

func (r *Run) joined(s *compiled.State) bool {
	visit := &r.Visit
	if s.Join.Settled || visit.Total == 0 {
		return visit.Succeeded+visit.Failed == visit.Total
	}
	return visit.Succeeded >= cmp.Or(s.Join.Need, visit.Total)
}

// branchFailed counts a failure, and returns it if the join can no longer be met.
func (r *Fold) branchFailed(s *compiled.State, c *stored.Call, err *schemas.Error) *schemas.Error {
	visit := &r.Visit
	r.keepFailure(c, err)
	if !s.Join.Settled && visit.Total-visit.Failed <= cmp.Or(s.Join.Need, visit.Total) && !r.joined(s) {
		return err
	}
	visit.Failed++
	r.noteCall(c, schemas.Event{Type: schemas.EventErrored, Error: err})
	if !s.Join.Settled {
		return nil
	}
	return asError(schemas.KindFailed, r.pushResult(s, c, map[string]any{
		"error": map[string]any{"kind": string(err.Kind), "message": err.Message, "code": err.Code},
	}))
}

func (r *Fold) keepResult(s *compiled.State, c *stored.Call, output schemas.Value, data any) error {
	var plain any
	var err error
	if r.binary(c) != nil {
		plain, err = r.values.load(output)
	} else {
		plain, err = r.values.text(output) // a child's result may be a blob
	}
	if err != nil {
		return err
	}
	if data == nil {
		data = map[string]any{}
	}
	return r.pushResult(s, c, map[string]any{"output": plain, "data": data})
}

func (r *Fold) pushResult(s *compiled.State, c *stored.Call, result map[string]any) error {
	result["name"], result["index"] = branchName(s, c), int64(c.Index)
	packed := codec.Pack(result)
	if r.Visit.Results.Bytes+int64(len(packed)) > maxLogBytes {
		return errorOf(schemas.KindFailed, "the results of %s together: %v", s.Name, schemas.ErrValueTooLarge)
	}
	r.values.push(&r.Visit.Results, inlineBytes, packed)
	return nil
}

// results returns a fan-out's results so far in declared order, and the outputs among them.
func (r *Run) results() (results, outputs []any, err error) {
	results, err = refs.ReadLog[any](r.Visit.Results, r.values.part)
	slices.SortFunc(results, func(a, b any) int { return cmp.Compare(indexOf(a), indexOf(b)) })
	outputs = make([]any, 0, len(results))
	for _, result := range results {
		if output, isText := entry(result, "output").(string); isText {
			outputs = append(outputs, output)
		}
	}
	return results, outputs, err
}

func entry(result any, key string) any {
	entries, _ := result.(map[string]any)
	return entries[key]
}

func indexOf(result any) int {
	i, _ := entry(result, "index").(int64)
	return int(i)
}

// lazyResults lets a guard count a fan-out's results, after each of them, without loading any.
type lazyResults struct{ *Run }

func (l lazyResults) Len() int { return l.Visit.Results.Count }

func (l lazyResults) At(i int) (any, error) { return itemOf(l, i) }

func (l lazyResults) All() ([]any, error) {
	results, _, err := l.results()
	return results, err
}

// dropInto clears the field of a forEach that will not finish. Other calls clear theirs one by one.
func (r *Fold) dropInto() {
	if s := r.state(); s != nil && s.Kind == compiled.ForEach && s.Calls[0].Into != nil && r.Visit.Step <= stored.StepWork {
		r.clearInto(nil, s.Calls[0].Into)
	}
}

func joinOutputs(outputs []any) string {
	texts := make([]string, len(outputs))
	for i, output := range outputs {
		texts[i] = codec.Text(output)
	}
	return strings.Join(texts, "\n\n")
}

// gather makes a fan-out's results the last output and data.
func (r *Fold) gather(s *compiled.State) *schemas.Error {
	results, outputs, err := r.results()
	if err != nil {
		return asError(schemas.KindFailed, err)
	}
	var changes []change
	if s.Kind == compiled.ForEach && s.Calls[0].Into != nil {
		stored, err := r.replaceInto(nil, s.Calls[0].Into, Offer{Value: schemas.Value{Inline: outputs}})
		if err != nil {
			return asError(schemas.KindInvalidOutput, err)
		}
		changes = append(changes, stored)
	}
	output, err := r.values.hold(joinOutputs(outputs), inlineBytes)
	if err == nil {
		err = r.setLast(output, results)
	}
	if err != nil {
		return asError(schemas.KindFailed, err)
	}
	if changes != nil {
		r.keep(cmp.Or(s.Calls[0].Callee, byMachine), changes...)
	}
	return nil
}
