package reducer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// Offer is a value for a field, not yet checked against its type.
type Offer struct {
	Value schemas.Value
	Text  bool // read it by the field's type
	// Label, if it is set, replaces that of a blob.
	Label protocol.Label
}

// Offers gathers the three forms of [protocol.Given].
func Offers(given protocol.Given) (map[string]Offer, error) {
	count := len(given.Context) + len(given.Text) + len(given.Stored)
	if count == 0 {
		return nil, nil
	}
	offers := make(map[string]Offer, count)
	for name, plain := range given.Context {
		offers[name] = Offer{Value: schemas.Value{Inline: plain}}
	}
	for name, text := range given.Text {
		offers[name] = Offer{Value: schemas.Value{Inline: text}, Text: true, Label: given.Files[name]}
	}
	for name, ref := range given.Stored {
		label := cmp.Or(given.Files[name], protocol.Label{Name: ref.Name, MediaType: ref.MediaType})
		ref.Name, ref.MediaType = "", "" // which no other type has
		offers[name] = Offer{Value: schemas.Value{Ref: &ref}, Text: ref.Format != schemas.FormatPacked, Label: label}
	}
	if len(offers) < count {
		return nil, errors.New("a field is given twice")
	}
	return offers, nil
}

// Uploads returns the ids of the values that a caller has stored for a message.
func Uploads(m Message) (ids []string) {
	var offers map[string]Offer
	add := func(v schemas.Value) {
		if blob, isBlob := schemas.BlobOf(v.Inline); isBlob {
			v = refs.OfBlob(blob)
		}
		if v.Ref != nil && strings.HasPrefix(v.Ref.ID, schemas.UploadPrefix) {
			ids = append(ids, v.Ref.ID)
		}
	}
	switch m := m.(type) {
	case Start:
		if m.Parent == nil {
			offers = m.Fields
			add(m.Input)
		}
	case Answer:
		offers = m.Fields
	case Retry:
		offers = m.Fields
	case Fork:
		offers = m.Fields
	}
	for _, offer := range offers {
		add(offer.Value)
	}
	slices.Sort(ids)
	return ids
}

// inputs checks the fields of a start, which may be a child's.
func (r *Run) inputs(m *compiled.Machine, offers map[string]Offer) ([]change, error) {
	return r.replaceAll(m, offers, true)
}

// overrides checks an operator's values, which may be for any field.
func (r *Run) overrides(offers map[string]Offer) ([]change, error) {
	return r.replaceAll(r.machine, offers, false)
}

// replaceAll checks whole values for a machine's fields. Its error has the fault of each.
func (r *Run) replaceAll(m *compiled.Machine, offers map[string]Offer, onlyInputs bool) (changes []change, _ error) {
	var misfits fieldtype.Misfits
	for _, name := range sortedKeys(offers) {
		if f := m.Field(name); f == nil {
			misfits.Add(name, unknownField(m, name))
			break // a request may have any number of those
		} else if onlyInputs && !f.Input {
			misfits.Add(name, fmt.Errorf("a start may not set %s: only fields declared with input: true", name))
		} else if c, err := r.replace(f, offers[name]); err != nil {
			misfits.Add(name, err)
		} else {
			changes = append(changes, c)
		}
	}
	if err := misfits.Err(); err != nil {
		return nil, err
	}
	return changes, nil
}

func unknownField(m *compiled.Machine, name string) error {
	var names []string
	for _, f := range m.Fields {
		if f.Input || !f.Private { // a submitter may be asking
			names = append(names, f.Name)
		}
	}
	name = codec.Cut(name, schemas.MaxNameLength)
	if nearest := expr.Nearest(name, names); nearest != "" {
		return fmt.Errorf("%s has no field %q: did you mean %s?", m.Name, name, nearest)
	}
	if len(names) == 0 {
		return fmt.Errorf("%s has no field %q, nor any other to be given", m.Name, name)
	}
	return fmt.Errorf("%s has no field %q: it has %s", m.Name, name, codec.Cut(strings.Join(names, ", "), 200))
}

// takeText checks text from outside, and holds it. A value that is no string stands for its JSON.
func (r *Run) takeText(v schemas.Value) (schemas.Value, error) {
	v = refs.Content(v)
	plain, err := r.plain(v)
	if err != nil || v.Ref != nil && v.Ref.Format == schemas.FormatText && v.Ref.Size > inlineBytes {
		return v, err
	}
	return r.values.hold(codec.Text(plain), inlineBytes)
}
