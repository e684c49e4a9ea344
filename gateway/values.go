package gateway

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/gateway/internal/inert"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// shownBytes is the most of one value that a page shows, and pictureBytes the largest image or PDF.
	shownBytes   = 256 << 10
	pictureBytes = 20 << 20
	// valuesRoom is how much one page loads of stored values.
	valuesRoom = 4 * schemas.PartBytes

	// The keys of [schemas.Run.Stored], which also name values in URLs.
	inputKey      = "input"
	outputKey     = "output"
	lastKey       = "last"
	contextPrefix = "context."
)

// value is a field, an input or an output, as a page shows it.
type value struct {
	inert.Reading
	Name, Writer string
	Raw          string // where it is downloaded
	File         string
	Size         int64
	Blob         bool
	Cut          bool   // some of it, or all, is not in view
	Long         bool   // it needs a whole line's width
	Picture, PDF string // where a blob is shown from
	Same         string // the field that has this value too, and stands for it
	blob         string // its ref
}

// set shows text, or as much of it as may be shown.
func (v *value) set(text string, layOut func(string) inert.Reading) {
	v.Cut = len(text) > shownBytes
	v.Reading = layOut(codec.Cut(text, shownBytes))
	v.Long = len(text) > 200 || strings.Contains(string(v.HTML+v.Written), "\n")
}

// Small reports whether all of the value could be shown, on a page with room for it.
func (v value) Small() bool { return v.Size <= shownBytes }

func (v *value) setPlain(plain any) {
	text := codec.Text(plain)
	v.Size = int64(len(text))
	if _, isText := plain.(string); isText {
		v.set(text, inert.Read)
	} else {
		v.set(text, inert.ReadJSON)
	}
}

// stream returns the bytes of a blob or of a stored text, one part at a time, and nil for other values.
func (s *site) stream(ctx context.Context, run string, v schemas.Value) io.Reader {
	if v.Ref == nil || v.Ref.Format == schemas.FormatPacked {
		return nil
	}
	return s.c.OpenBlob(ctx, run, schemas.Blob{Ref: v.Ref.ID, Size: v.Ref.Size})
}

// runValues are a run's values.
type runValues struct {
	// Each is nil if there is none. Last is the output of the last call of a run that has not completed.
	Input, Result, Last *value
	Fields              []value
}

// All is what there is to read before deciding, for the template "context".
func (r runValues) All() (all []value) {
	if r.Input != nil {
		all = append(all, *r.Input)
	}
	if all = append(all, r.Fields...); r.Last != nil && r.Last.Same == "" {
		all = append(all, *r.Last)
	}
	return all
}

// values loads about room bytes of those that are stored.
func (s *site) values(ctx context.Context, run *schemas.Run, room int64) (all runValues, err error) {
	keys := slices.Collect(maps.Keys(run.Stored))
	for name := range run.Context {
		keys = append(keys, contextPrefix+name)
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, contextPrefix) })
	slices.Sort(keys)
	isFile := func(key string) bool { return slices.Contains(run.Blobs, strings.TrimPrefix(key, contextPrefix)) }
	files := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !isFile(key) }) // which must not take the room of a text
	for _, key := range slices.Concat([]string{outputKey, lastKey, inputKey}, slices.DeleteFunc(keys, isFile), files) {
		held, ok := shown.Find(run, key)
		if !ok {
			continue
		}
		v := value{Name: strings.TrimPrefix(key, contextPrefix), Raw: "/runs/" + run.ID + "/raw/" + key, Size: refs.Size(held), Cut: true}
		if err := s.fill(ctx, &v, run.ID, held, &room); err != nil {
			return all, err
		}
		switch {
		case key == outputKey:
			all.Result = &v
		case strings.HasPrefix(key, contextPrefix):
			v.Writer = run.Writers[v.Name]
			all.Fields = append(all.Fields, v)
			if last := all.Last; last != nil && !v.Cut && !last.Cut && v.Reading == last.Reading && v.blob == last.blob {
				last.Same = v.Name
			}
		case v.Size == 0:
		case key == lastKey:
			v.Name, all.Last = "last output", &v
		default:
			all.Input = &v
		}
	}
	return all, nil
}

// fill gives a value what is shown of it, unless that takes more than the room that is left.
func (s *site) fill(ctx context.Context, v *value, run string, held schemas.Value, room *int64) error {
	blob, isBlob := refs.Blob(held)
	v.Blob, v.File, v.blob = isBlob, blob.Name, blob.Ref
	switch content := s.stream(ctx, run, held); {
	case held.Ref == nil && held.Log == nil:
		v.setPlain(held.Inline)
	case v.embed(blob, blob.MediaType), *room <= 0:
	case content != nil:
		*room -= min(v.Size, schemas.PartBytes)
		start, err := io.ReadAll(io.LimitReader(content, shownBytes+1))
		if !isBlob {
			v.set(string(start), inert.Read)
		} else if !v.embed(blob, http.DetectContentType(start)) && isText(start) {
			v.set(codec.Unmarked(string(start)), layoutOf(blob))
			v.Cut = len(start) > shownBytes
		}
		return err
	case v.Size <= shownBytes: // it can be read only as a whole, and a list comes in small pieces
		*room -= 4 * v.Size
		plain, err := s.c.Load(ctx, run, held)
		v.setPlain(plain)
		return err
	}
	return nil
}

// embed reports whether a blob is of a kind that the browser shows by itself, and has it do so unless it is too large.
func (v *value) embed(blob schemas.Blob, kind string) bool {
	if !slices.Contains(embeddedTypes, kind) {
		return false
	}
	if address := link(v.Raw, "ref", blob.Ref, "as", kind); blob.Size > pictureBytes {
		return true
	} else if kind == pdfType {
		v.PDF = address
	} else {
		v.Picture = address
	}
	v.Cut, v.Long = false, true
	return true
}

// isText takes the start of a file, which may end within a character.
func isText(start []byte) bool {
	return !bytes.Contains(start, []byte{0}) && utf8.ValidString(codec.Cut(string(start), shownBytes))
}

// layoutOf takes a file for Markdown only if it says so, since a table or a program would be garbled.
func layoutOf(blob schemas.Blob) func(string) inert.Reading {
	if blob.MediaType == "text/markdown" || strings.EqualFold(path.Ext(blob.Name), ".md") {
		return inert.Read
	}
	return inert.ReadJSON
}
