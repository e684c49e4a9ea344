package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

const (
	previewBytes = 2000
	pictureBytes = 20 << 20
	// previewRoom is how much one page loads of stored values, in order to show their beginnings.
	previewRoom = 4 * schemas.PartBytes

	// The keys of [schemas.Run.Stored], which also name values in URLs.
	inputKey      = "input"
	outputKey     = "output"
	contextPrefix = "context."
)

// pictureTypes are those that a browser knows by their content. So a download that gives no type, and can run nothing, may be shown.
var pictureTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// value is the beginning of a field or of a result.
type value struct {
	Name, Writer string
	Raw          string // where the whole is
	Text, File   string
	Size         int64
	Cut, Blob    bool
	Code         bool   // it is JSON
	Picture      string // the ref of a blob that is shown, so that its address changes with it
}

func preview(text string) string {
	return strings.ToValidUTF8(codec.Cut(text, previewBytes), "\uFFFD")
}

func (v *value) set(plain any) {
	text := codec.Text(plain)
	v.Size, v.Cut = int64(len(text)), len(text) > previewBytes
	_, isText := plain.(string)
	var indented bytes.Buffer
	v.Code = !isText
	if v.Code && len(text) > 60 && !v.Cut && json.Indent(&indented, []byte(text), "", "  ") == nil {
		v.Text = indented.String()
	} else {
		v.Text = preview(text)
	}
}

// stream returns the bytes of a blob or of a stored text, one part at a time, and nil for other values.
func (s *site) stream(ctx context.Context, run string, v schemas.Value) io.Reader {
	if v.Ref == nil || v.Ref.Format == schemas.FormatPacked {
		return nil
	}
	return s.c.OpenBlob(ctx, run, schemas.Blob{Ref: v.Ref.ID, Size: v.Ref.Size})
}

// runValues are the beginnings of a run's values.
type runValues struct {
	Input, Result *value // nil if there is none
	Fields        []value
}

// values loads about room bytes of those that are stored.
func (s *site) values(ctx context.Context, run *schemas.Run, room int64) (all runValues, err error) {
	keys := slices.Collect(maps.Keys(run.Stored))
	for name := range run.Context {
		keys = append(keys, contextPrefix+name)
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, contextPrefix) })
	slices.Sort(keys)
	for _, key := range append([]string{outputKey, inputKey}, keys...) {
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
		case key != inputKey:
			v.Writer = run.Writers[v.Name]
			all.Fields = append(all.Fields, v)
		case v.Size > 0:
			all.Input = &v
		}
	}
	return all, nil
}

// fill gives a value its Text, unless that takes more than the room that is left.
func (s *site) fill(ctx context.Context, v *value, run string, held schemas.Value, room *int64) error {
	blob, isBlob := refs.Blob(held)
	v.Blob, v.File = isBlob, blob.Name
	if slices.Contains(pictureTypes, blob.MediaType) && blob.Size <= pictureBytes {
		v.Picture = blob.Ref
	}
	switch text := s.stream(ctx, run, held); {
	case held.Ref == nil && held.Log == nil:
		v.set(held.Inline)
	case v.Blob || *room <= 0:
	case text != nil:
		*room -= min(v.Size, schemas.PartBytes)
		start, err := io.ReadAll(io.LimitReader(text, previewBytes+1))
		v.Text, v.Cut = preview(string(start)), len(start) > previewBytes
		return err
	case v.Size <= schemas.PartBytes/2: // it can be read only as a whole, and a list comes in small pieces
		*room -= 4 * v.Size
		plain, err := s.c.Load(ctx, run, held)
		v.set(plain)
		return err
	}
	return nil
}

// raw serves a whole value as a download that no browser will run or render.
func (s *site) raw(w http.ResponseWriter, r *http.Request) {
	content, size, name, err := s.open(r.Context(), r.PathValue("run"), r.PathValue("key"))
	if err != nil {
		s.respond(w, r, nil, err)
		return
	}
	web.Download(w, name, size, content)
}

func (s *site) open(ctx context.Context, id, key string) (content io.Reader, size int64, name string, err error) {
	run, err := s.c.Peek(ctx, id)
	if err != nil {
		return nil, 0, "", err
	}
	held, ok := shown.Find(run, key)
	if !ok {
		return nil, 0, "", &schemas.APIError{Code: schemas.CodeNotFound, Message: "run " + id + " has no such value"}
	}
	stem := id + "-" + strings.TrimPrefix(key, contextPrefix)
	name = stem + ".txt"
	if blob, isBlob := refs.Blob(held); isBlob {
		name = cmp.Or(blob.Name, stem+".bin")
	}
	content = s.stream(ctx, id, held)
	if content != nil {
		return content, refs.Size(held), name, nil
	}
	plain, err := s.c.Load(ctx, id, held)
	if _, isText := plain.(string); !isText {
		name = stem + ".json"
	}
	text := codec.Text(plain)
	return strings.NewReader(text), int64(len(text)), name, err
}
