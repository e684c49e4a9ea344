package reducer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// change is a field's next value, worked out in full before anything is stored. Nil clears the field.
type change struct {
	field *compiled.Field
	value *schemas.Value
	// added is set for a write that a function's older copy of the field must not replace.
	added *Offer
	// more is what a write has added to a list or a map.
	more any
}

// Writers that are no agent.
const (
	byStart    = "start"
	byDefault  = "default"
	byMachine  = "machine"
	byOperator = "operator"
)

// keep stores changes, and returns the names of their fields.
func (r *Fold) keep(by string, changes ...change) (names []string) {
	for _, c := range changes {
		name := c.field.Name
		names = append(names, name)
		r.keepUnseen(by, c)
		r.keepIndexed(c.field, c.value)
		if c.value == nil {
			delete(r.Context, name)
			delete(r.Writers, name)
			continue
		}
		if r.Context == nil {
			r.Context = map[string]schemas.Value{}
		}
		if r.Writers == nil {
			r.Writers = map[string]string{}
		}
		r.Context[name], r.Writers[name] = *c.value, by
	}
	return names
}

// written stores changes, and returns the event that tells of them.
func (r *Fold) written(by string, changes ...change) schemas.Event {
	e := schemas.Event{Type: schemas.EventWritten, Fields: r.keep(by, changes...)}
	if len(changes) > 0 {
		e.Written = make(map[string]schemas.Value, len(changes))
	}
	for _, c := range changes {
		v, err := *cmp.Or(c.value, &schemas.Value{}), error(nil)
		if c.more != nil {
			v = schemas.Value{Inline: c.more}
		}
		if v.Inline != nil {
			v, err = r.values.hold(v.Inline, inlineFor(len(changes)))
		}
		if err == nil { // the history is no reason to fail a write
			e.Written[c.field.Name] = v
		}
	}
	return e
}

func (r *Run) present(field string) bool {
	v, ok := r.Context[field]
	return ok && (v.Ref != nil || v.Log != nil || !codec.Blank(v.Inline))
}

// replace works out a field's value if the offer replaces it.
func (r *Run) replace(f *compiled.Field, offer Offer) (change, error) {
	if f.Type == schemas.TypeBlob {
		blob, err := r.blob(f, offer.Value)
		if name := naming.File(offer.Label.Name); blob == nil && err == nil && f.Attached && name != "" {
			return change{}, fmt.Errorf("field %s is for a model to read, and the file %s is empty", f.Name, name)
		}
		if blob != nil && offer.Label != (protocol.Label{}) {
			blob.Ref.Name, blob.Ref.MediaType = naming.File(offer.Label.Name), naming.MediaType(offer.Label.MediaType)
		}
		return change{field: f, value: blob}, err
	}
	plain, err := r.fit(f, offer, false)
	if err != nil || plain == nil {
		return change{field: f}, err
	}
	if text, isText := plain.(string); isText && f.Type == schemas.TypeString && len(text) > inlineBytes &&
		offer.Value.Ref != nil && offer.Value.Ref.Format == schemas.FormatText {
		return change{field: f, value: &offer.Value}, nil // it is stored already
	}
	return r.whole(f, plain)
}

// whole checks a field's complete value against its schema, and holds it.
func (r *Run) whole(f *compiled.Field, plain any) (change, error) {
	if f.Validate != nil {
		if err := f.Validate(plain); err != nil {
			return change{}, err
		}
	}
	v, err := schemas.Value{Inline: plain}, error(nil)
	if fieldtype.Collects(f.Type) && refs.Size(v) > inlineBytes {
		v, err = r.values.extend(nil, plain, inlineBytes)
	} else {
		v, err = r.values.hold(plain, inlineBytes)
	}
	return change{field: f, value: &v}, about(f, err)
}

// write works out a field's value after a write: a list grows, a map merges, and the rest are replaced.
func (r *Run) write(f *compiled.Field, offer Offer) (change, error) {
	current, present := r.Context[f.Name]
	return r.writeTo(f, current, present, offer)
}

func (r *Run) writeTo(f *compiled.Field, current schemas.Value, present bool, offer Offer) (change, error) {
	if !fieldtype.Collects(f.Type) {
		return r.replace(f, offer)
	}
	more, err := r.fit(f, offer, true)
	if err != nil {
		return change{field: f}, err
	}
	c, err := r.addTo(f, current, present, more)
	c.more = more
	return c, err
}

func (r *Run) addTo(f *compiled.Field, current schemas.Value, present bool, more any) (change, error) {
	switch {
	case more == nil && !present:
		return change{field: f}, nil
	case more == nil:
		return change{field: f, value: &current}, nil
	case current.Log != nil && !worthCompacting(current.Log, more) &&
		(f.Validate == nil || f.MayGrow(more, current.Log.Count, lazyList{&r.values, current.Log}.All)):
		longer, err := r.values.extend(current.Log, more, inlineBytes)
		return change{field: f, value: &longer}, about(f, err)
	}
	old, err := r.values.load(current)
	if err != nil {
		return change{}, about(f, err)
	}
	all := combine(old, more)
	if log := current.Log; log != nil && refs.Size((schemas.Value{Inline: all})) > log.Bytes/2 {
		// Only the new part is stored, or a growing value would cost the square of its size.
		if longer, err := r.values.extend(log, more, inlineBytes); err == nil {
			if f.Validate != nil {
				err = f.Validate(all)
			}
			return change{field: f, value: &longer}, err
		}
	}
	return r.whole(f, all)
}

// worthCompacting says when to see whether a map's log is mostly overwritten keys: each time that it
// has doubled, which keeps the cost linear, and before it would pass the limit.
func worthCompacting(log *schemas.Log, more any) bool {
	doubled := log.Count >= 16 && log.Count&(log.Count-1) == 0
	return log.Merge && (doubled || log.Bytes+refs.Size(schemas.Value{Inline: more}) > maxLogBytes)
}

func combine(old, more any) any {
	if items, isList := more.([]any); isList {
		earlier, _ := old.([]any)
		return slices.Concat(earlier, items)
	}
	union := map[string]any{}
	for _, part := range []any{old, more} {
		entries, _ := part.(map[string]any)
		maps.Copy(union, entries)
	}
	return union
}

// fit loads an offer and gives it the field's type. When adding, one item stands for a list of it.
func (r *Run) fit(f *compiled.Field, offer Offer, adding bool) (any, error) {
	if _, isBlob := refs.Blob(offer.Value); isBlob || offer.Text {
		text, err := r.values.text(offer.Value)
		if err == nil && f.Type != schemas.TypeString {
			err = r.values.affordJSON(text)
		}
		if err != nil {
			return nil, about(f, err)
		}
		return fieldtype.Read(f.Field, text)
	}
	plain, err := r.plain(offer.Value)
	if err != nil {
		return nil, about(f, err)
	}
	if _, isList := plain.([]any); adding && f.Type == schemas.TypeList && !isList {
		if text, isText := plain.(string); plain != nil && (!isText || !codec.Blank(text)) {
			plain = []any{plain}
		}
	}
	return fieldtype.Fit(f.Field, plain)
}

// plain loads a value that may have come from outside, and checks that it is a plain one.
func (r *Run) plain(v schemas.Value) (any, error) {
	loaded, err := r.values.load(v)
	if err != nil {
		return nil, err
	}
	return codec.Plain(loaded)
}

// blob makes a blob of bytes in place, of a reference, or of another blob's {ref, size}.
func (r *Run) blob(f *compiled.Field, v schemas.Value) (*schemas.Value, error) {
	blob, isRef := schemas.BlobOf(v.Inline)
	text, isText := v.Inline.(string)
	switch {
	case v.Ref != nil && v.Ref.Format != schemas.FormatPacked:
		blob = schemas.Blob{Ref: v.Ref.ID, Size: v.Ref.Size, Name: v.Ref.Name, MediaType: v.Ref.MediaType}
	case v.Ref != nil || v.Log != nil:
		plain, err := r.values.load(v)
		if err != nil {
			return nil, about(f, err)
		}
		return r.blob(f, schemas.Value{Inline: plain})
	case isText && text != "":
		return &schemas.Value{Ref: r.values.put([]byte(text), schemas.FormatBlob)}, nil
	case !isRef:
		_, err := fieldtype.Fit(f.Field, v.Inline)
		return nil, err
	}
	if blob.Size <= 0 {
		return nil, nil
	}
	if blob.Size > schemas.MaxBlobBytes {
		return nil, about(f, schemas.ErrBlobTooLarge)
	}
	blob.Name, blob.MediaType = naming.File(blob.Name), naming.MediaType(blob.MediaType)
	// Parts are stored in order, and removed all at once, so the first and the last vouch for the rest.
	held := refs.OfBlob(blob)
	_, err := refs.Part(*held.Ref, r.values.part, refs.Parts(*held.Ref)-1)
	if err == nil && refs.Parts(*held.Ref) > 1 {
		_, err = refs.Part(*held.Ref, r.values.part, 0)
	}
	return &held, about(f, err)
}

func about(f *compiled.Field, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("field %s: %w", f.Name, err)
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
