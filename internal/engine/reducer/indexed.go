package reducer

import (
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// A record holds all that the index needs of it, so that building an index takes neither definitions nor values.

func (r *Fold) keepIndexed(f *compiled.Field, v *schemas.Value) {
	if !f.Index {
		return
	}
	if v == nil || v.Ref == nil && codec.Blank(v.Inline) {
		delete(r.Indexed, f.Name)
		return
	}
	if r.Indexed == nil {
		r.Indexed = schemas.Fields{}
	}
	if _, isText := v.Inline.(string); isText || v.Ref != nil {
		r.Indexed[f.Name] = r.clip(*v)
	} else {
		r.Indexed[f.Name] = v.Inline
	}
}

func (r *Fold) reindex() {
	r.Indexed = nil
	for name, v := range r.Context {
		r.keepIndexed(r.machine.Field(name), &v)
	}
}

// Clip returns as much of a text as is indexed.
func Clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), schemas.MaxIndexedBytes)], "")
}

// clip returns the start of a text, wherever that is held.
func (r *Run) clip(v schemas.Value) string {
	text, _ := v.Inline.(string)
	if v.Ref != nil && v.Ref.Format == schemas.FormatText {
		part, _ := refs.Part(*v.Ref, r.values.part, 0) // a failure to read has voided the revision
		text = string(part[:min(len(part), schemas.MaxIndexedBytes)])
	}
	return strings.Clone(Clip(text))
}
