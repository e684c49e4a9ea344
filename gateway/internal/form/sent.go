package form

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

const againPrefix = "again." // of the box that stands for a file which has to be chosen again

// Sent is the fields of a [Form] that has been posted. The request has its other controls.
type Sent struct {
	// Request is the same only if one form is sent twice with the same content. It can be a run's id.
	Request string
	Typed   map[string]string
	Files   map[string]io.Reader

	showing   string            // the form's Request
	lists     map[string]string // the JSON of the fields that were typed as lines
	filenames map[string]string
	unfit     bool // some field cannot even be sent
}

// Given is the fields as the client takes them for Text. It leaves out the blanks.
func (in *Sent) Given() map[string]string {
	text := maps.Clone(in.Typed)
	maps.Copy(text, in.lists)
	maps.DeleteFunc(text, func(name, typed string) bool { return codec.Blank(typed) || in.Files[name] != nil })
	return text
}

// Receive reads a request's form, and has it carried out. Its files can be read only until act returns.
func Receive(r *http.Request, act func(*Sent) error) error {
	// Larger files go to a temporary folder.
	r.Body = http.MaxBytesReader(nil, r.Body, schemas.MaxBlobBytes+schemas.MaxValueBytes)
	if err := r.ParseMultipartForm(schemas.MaxValueBytes); err != nil {
		return protocol.Errorf(schemas.CodeInvalid, "the form cannot be read: %v", err)
	}
	defer r.MultipartForm.RemoveAll() //nolint:errcheck // there is nobody to tell
	in := &Sent{Typed: map[string]string{}, Files: map[string]io.Reader{}, lists: map[string]string{}, filenames: map[string]string{}}
	content := url.Values(maps.Clone(r.MultipartForm.Value))
	for key, headers := range r.MultipartForm.File {
		file, err := headers[0].Open()
		if err != nil {
			return err
		}
		defer file.Close()
		name, label := strings.TrimPrefix(key, fieldPrefix), upload.PartLabel(headers[0].Filename, headers[0].Header)
		in.Files[name], in.filenames[name] = upload.Labelled{Reader: file, Label: label}, label.Name
		content[key] = []string{label.Name, strconv.FormatInt(headers[0].Size, 10)}
	}
	digest := sha256.Sum256([]byte(content.Encode()))
	in.Request, in.showing = strings.ToLower(base32.StdEncoding.EncodeToString(digest[:10])), r.FormValue("request")
	in.read(r.MultipartForm.Value)
	return act(in)
}

// read takes the fields' text. One that cannot be sent becomes a file that cannot be read, so that no form can go without it.
func (in *Sent) read(values url.Values) {
	faults := map[string]string{}
	for key := range values {
		if name, isField := strings.CutPrefix(key, fieldPrefix); isField {
			in.Typed[name] = WithLF(strings.Join(values[key], "\n"))
		} else if name, isLost := strings.CutPrefix(key, againPrefix); isLost && in.Files[name] == nil {
			in.filenames[name], faults[name] = values.Get(key), "the file has not been chosen again"
		}
	}
	for _, items := range []string{textItems, jsonItems} {
		for _, name := range values[items] {
			var err error
			if in.lists[name], err = listOf(in.Typed[name], items); err != nil {
				faults[name] = err.Error()
			}
		}
	}
	for name, fault := range faults {
		in.Files[name], in.unfit = unreadable{misfit(fault, faults)}, true
	}
}

type unreadable struct{ why error }

func (u unreadable) Read([]byte) (int, error) { return 0, u.why }

// WithLF undoes a browser's sending of every line break as CRLF.
func WithLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// listOf turns the lines of a list's control into JSON. A JSON array stands for itself.
func listOf(typed, items string) (string, error) {
	if codec.Blank(typed) || json.Valid([]byte(typed)) && strings.TrimSpace(typed)[0] == '[' {
		return typed, nil
	}
	if _, err := fieldtype.Read(schemas.Field{Type: schemas.TypeList}, typed); err != nil && items == textItems {
		return typed, nil // it is meant as an array, and the mesh says what is wrong with it
	}
	var list []string
	for i, line := range strings.Split(typed, "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "":
		case items == textItems:
			list = append(list, codec.JSON(line))
		case json.Valid([]byte(line)):
			list = append(list, line)
		default:
			return "", fmt.Errorf("line %d is no JSON value: %s", i+1, codec.Cut(line, lineBytes))
		}
	}
	return "[" + strings.Join(list, ",") + "]", nil
}
