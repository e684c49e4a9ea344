package gateway

import (
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// sent is the fields of a [form] that has been posted. The request has its other controls.
type sent struct {
	request string
	typed   map[string]string
	files   map[string]io.Reader
}

// given leaves out the blanks.
func (in *sent) given() map[string]string {
	text := maps.Clone(in.typed)
	maps.DeleteFunc(text, func(_, typed string) bool { return codec.Blank(typed) })
	return text
}

// posted reads a form for the function that carries it out.
func posted(act func(*http.Request, *sent) (*page, error)) func(*http.Request) (*page, error) {
	return func(r *http.Request) (*page, error) {
		// Larger files go to a temporary folder until the request ends.
		r.Body = http.MaxBytesReader(nil, r.Body, schemas.MaxBlobBytes+schemas.MaxValueBytes)
		if err := r.ParseMultipartForm(schemas.MaxValueBytes); err != nil {
			return nil, &schemas.APIError{Code: schemas.CodeInvalid, Message: "the form cannot be read: " + err.Error()}
		}
		defer r.MultipartForm.RemoveAll() //nolint:errcheck // there is nobody to tell
		in := &sent{request: r.FormValue("request"), typed: map[string]string{}, files: map[string]io.Reader{}}
		for key, values := range r.MultipartForm.Value {
			if name, isField := strings.CutPrefix(key, fieldPrefix); isField {
				in.typed[name] = strings.ReplaceAll(values[0], "\r\n", "\n") // browsers send every line break as CRLF
			}
		}
		for key, headers := range r.MultipartForm.File {
			file, err := headers[0].Open()
			if err != nil {
				return nil, err
			}
			defer file.Close()
			in.files[strings.TrimPrefix(key, fieldPrefix)] = upload.Labelled{
				Reader: file, Label: protocol.Label{Name: headers[0].Filename, MediaType: headers[0].Header.Get("Content-Type")},
			}
		}
		return act(r, in)
	}
}

var errStale = &schemas.APIError{Code: schemas.CodeRefused, Message: "this form is out of date: the run has moved on since it was shown"}

// stale is for a form that can never be sent. It shows what was typed as text, and never in the form of a later visit.
func stale(run string, in *sent, why error) *page {
	return &page{template: "stale", status: statusOf(why), Title: run, Tab: "runs", Body: struct {
		Run, Refusal string
		Typed        map[string]string
	}{run, why.Error(), in.given()}}
}
