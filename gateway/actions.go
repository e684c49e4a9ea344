package gateway

import (
	"crypto/sha256"
	"encoding/base32"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

const againPrefix = "again." // of the box that stands for a file which has to be chosen again

// sent is the fields of a [form] that has been posted. The request has its other controls.
type sent struct {
	// request is the same only if one form is sent twice with the same content. It can be a run's id.
	request   string
	showing   string // the form's Request
	typed     map[string]string
	lists     map[string]string // the JSON of those that were typed as lines
	files     map[string]io.Reader
	filenames map[string]string
	unfit     bool // some field cannot even be sent
}

// given is the fields as the client takes them for Text. It leaves out the blanks.
func (in *sent) given() map[string]string {
	text := maps.Clone(in.typed)
	maps.Copy(text, in.lists)
	maps.DeleteFunc(text, func(name, typed string) bool { return codec.Blank(typed) || in.files[name] != nil })
	return text
}

// posted reads a form for the function that carries it out. If that redirects, the form has been taken, and the next page says so.
func posted(act func(*http.Request, *sent) (*page, error)) func(*http.Request) (*page, error) {
	return func(r *http.Request) (*page, error) {
		// Larger files go to a temporary folder until the request ends.
		r.Body = http.MaxBytesReader(nil, r.Body, schemas.MaxBlobBytes+schemas.MaxValueBytes)
		if err := r.ParseMultipartForm(schemas.MaxValueBytes); err != nil {
			return nil, protocol.Errorf(schemas.CodeInvalid, "the form cannot be read: %v", err)
		}
		defer r.MultipartForm.RemoveAll() //nolint:errcheck // there is nobody to tell
		in := &sent{typed: map[string]string{}, lists: map[string]string{}, files: map[string]io.Reader{}, filenames: map[string]string{}}
		content := url.Values(maps.Clone(r.MultipartForm.Value))
		for key, headers := range r.MultipartForm.File {
			file, err := headers[0].Open()
			if err != nil {
				return nil, err
			}
			defer file.Close()
			name, label := strings.TrimPrefix(key, fieldPrefix), upload.PartLabel(headers[0].Filename, headers[0].Header)
			in.files[name], in.filenames[name] = upload.Labelled{Reader: file, Label: label}, label.Name
			content[key] = []string{label.Name, number(headers[0].Size)}
		}
		digest := sha256.Sum256([]byte(content.Encode()))
		in.request = strings.ToLower(base32.StdEncoding.EncodeToString(digest[:10]))
		in.showing = r.FormValue("request")
		in.read(r.MultipartForm.Value)
		p, err := act(r, in)
		if err == nil && p.redirect != "" {
			p.Taken = takenBy(r)
		}
		return p, err
	}
}

// read takes the fields' text. One that cannot be sent becomes a file that cannot be read, so that no form can go without it.
func (in *sent) read(values url.Values) {
	faults := map[string]string{}
	for key := range values {
		if name, isField := strings.CutPrefix(key, fieldPrefix); isField {
			in.typed[name] = withLF(strings.Join(values[key], "\n"))
		} else if name, isLost := strings.CutPrefix(key, againPrefix); isLost && in.files[name] == nil {
			in.filenames[name], faults[name] = values.Get(key), "the file has not been chosen again"
		}
	}
	for _, items := range []string{textItems, jsonItems} {
		for _, name := range values[items] {
			var err error
			if in.lists[name], err = listOf(in.typed[name], items); err != nil {
				faults[name] = err.Error()
			}
		}
	}
	for name, fault := range faults {
		in.files[name], in.unfit = unreadable{misfit(fault, faults)}, true
	}
}

type unreadable struct{ why error }

func (u unreadable) Read([]byte) (int, error) { return 0, u.why }

// withLF undoes a browser's sending of every line break as CRLF.
func withLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

var errStale = &schemas.APIError{Code: schemas.CodeRefused, Message: "this form is out of date: the run has moved on since it was shown"}

// unsent is a form that can never be sent. What was typed is shown as text, and never in the form of another question.
type unsent struct {
	Run, Refusal string
	Typed        map[string]string
	Unsure       bool // the mesh has not replied, and may have taken it
}

func unsentOf(run string, in *sent, why error) *unsent {
	typed := maps.Clone(in.typed)
	maps.DeleteFunc(typed, func(_, text string) bool { return codec.Blank(text) })
	return &unsent{run, why.Error(), typed, statusOf(why) >= http.StatusInternalServerError}
}

func stale(run string, in *sent, why error) *page {
	return &page{template: "stale", status: statusOf(why), Title: run, Tab: "runs", Body: unsentOf(run, in, why)}
}
