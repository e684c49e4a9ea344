package gateway

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// act carries out a form. One that is refused comes back with the reason, and with what was typed.
func (s *site) act(r *http.Request) (*page, error) {
	// Larger files go to a temporary folder until the request ends.
	r.Body = http.MaxBytesReader(nil, r.Body, schemas.MaxBlobBytes+schemas.MaxValueBytes)
	if err := r.ParseMultipartForm(schemas.MaxValueBytes); err != nil {
		return nil, &schemas.APIError{Code: schemas.CodeInvalid, Message: "the form cannot be read: " + err.Error()}
	}
	defer r.MultipartForm.RemoveAll() //nolint:errcheck // there is nobody to tell
	typed := map[string]string{}
	for key, values := range r.MultipartForm.Value {
		if name, isField := strings.CutPrefix(key, fieldPrefix); isField {
			typed[name] = strings.ReplaceAll(values[0], "\r\n", "\n") // browsers send every line break as CRLF
		}
	}
	id, action := r.PathValue("run"), r.PathValue("action")
	f, err := s.formFor(r.Context(), id, action, r.FormValue("question"))
	if errors.Is(err, errNoPage) {
		return nil, err
	}
	if err != nil {
		return stale(&form{Run: &schemas.Run{ID: id}, Action: action}, typed, err), nil
	}
	if action == "answer" && (f.Visit == 0 || r.FormValue("visit") != strconv.Itoa(f.Visit)) ||
		r.FormValue("started") != strconv.FormatInt(f.Started, 10) {
		return stale(f, typed, errStale), nil
	}
	f.Inbox, f.At, f.NewID = r.FormValue("inbox") != "", r.FormValue("at"), strings.TrimSpace(r.FormValue("id"))
	f.NoUndo = r.FormValue("steps") == "leave"
	if f.Approval != nil {
		f.Approval.fill(r, typed)
	}
	files := map[string]io.Reader{}
	for key, headers := range r.MultipartForm.File {
		file, err := headers[0].Open()
		if err != nil {
			return nil, err
		}
		defer file.Close()
		files[strings.TrimPrefix(key, fieldPrefix)] = upload.Labelled{
			Reader: file, Label: protocol.Label{Name: headers[0].Filename, MediaType: headers[0].Header.Get("Content-Type")},
		}
	}
	next, err := s.carryOut(r.Context(), f, typed, files)
	if err == nil {
		return &page{redirect: next}, nil
	}
	for i, in := range f.Inputs {
		f.Inputs[i].Typed = typed[in.Name]
	}
	f.Refusal = err.Error()
	return f.page(statusOf(err)), nil
}

var errStale = &schemas.APIError{Code: schemas.CodeRefused, Message: "this form is out of date: the run has moved on since it was shown"}

// stale shows what was typed as text, and never in the form of a later visit.
func stale(f *form, typed map[string]string, why error) *page {
	f.Stale, f.Refusal, f.Inputs = true, why.Error(), nil
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		f.Inputs = append(f.Inputs, input{Name: name, Typed: typed[name]})
	}
	return f.page(statusOf(why))
}

// carryOut returns where to go next.
func (s *site) carryOut(ctx context.Context, f *form, typed map[string]string, files map[string]io.Reader) (next string, err error) {
	// A blank leaves a field as it is, except in an answer, where it declines an optional one that is absent.
	text := maps.Clone(typed)
	maps.DeleteFunc(text, func(_, typed string) bool { return codec.Blank(typed) })
	id := f.Run.ID
	switch f.Action {
	case "answer":
		for _, in := range f.Inputs {
			if files[in.Name] == nil && !in.Corrects {
				text[in.Name] = typed[in.Name]
			}
		}
		if f.Approval != nil {
			clear(text)
			if text[f.Question], err = f.Approval.answer(); err != nil {
				return "", err
			}
		}
		// The mesh checks the visit again, as it commits.
		err = s.c.Answer(ctx, client.Answer{Run: id, Visit: f.Visit, Text: text, Files: files})
		if f.Inbox {
			return link("/inbox", "answered", id), err
		}
	case "cancel":
		cancel := s.c.Cancel
		if f.NoUndo {
			cancel = s.c.CancelNoUndo
		}
		err = cancel(ctx, id)
	case "retry", "undo":
		err = s.c.Retry(ctx, client.Retry{Run: id, Undo: f.Action == "undo", Text: text, Files: files})
	case "fork":
		id, err = s.c.Fork(ctx, client.Fork{Run: id, At: f.At, ID: f.NewID, Text: text, Files: files})
	}
	return "/runs/" + id, err
}
