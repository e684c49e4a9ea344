package upload

import (
	"bufio"
	"io"
	"mime"
	"net/http"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"

	"github.com/stagebell/stagebell/internal/protocol"
)

const (
	unknownType = "application/octet-stream"
	sniffBytes  = 512
)

// Labelled is a file's content with what its sender has said of it.
type Labelled struct {
	io.Reader
	protocol.Label
}

// Name is the file's.
func (l Labelled) Name() string { return l.Label.Name }

// MediaType is the file's, or "".
func (l Labelled) MediaType() string { return l.Label.MediaType }

var formEscapes = strings.NewReplacer("%22", `"`, "%0D", "\r", "%0A", "\n")

// PartLabel returns the label of a part of a multipart form, given the file name that package multipart has read. Browsers and
// most libraries escape three characters of a name and not the percent sign, so only a filename* can say "%22" itself.
func PartLabel(name string, header textproto.MIMEHeader) protocol.Label {
	if !strings.Contains(strings.ToLower(header.Get("Content-Disposition")), "filename*") {
		name = formEscapes.Replace(name)
	}
	return protocol.Label{Name: name, MediaType: header.Get("Content-Type")}
}

// labelOf takes what a reader says of itself. A named file with no type gets that of its extension or else of its
// content, so the reader that is returned stands for r.
func labelOf(r io.Reader) (label protocol.Label, _ io.Reader) {
	if named, ok := r.(interface{ Name() string }); ok && !isStream(r) && named.Name() != "" {
		label.Name = filepath.Base(named.Name())
	}
	if typed, ok := r.(interface{ MediaType() string }); ok && typed.MediaType() != unknownType {
		label.MediaType = typed.MediaType()
	}
	if label.Name == "" || label.MediaType != "" {
		return label, r
	}
	if label.MediaType = mime.TypeByExtension(filepath.Ext(label.Name)); label.MediaType != "" {
		return label, r
	}
	content := bufio.NewReaderSize(r, sniffBytes)
	head, err := content.Peek(sniffBytes)
	label.MediaType = http.DetectContentType(head)
	if err != nil { // Peek has taken it from the reader
		return label, io.MultiReader(io.LimitReader(content, int64(len(head))), ended{err})
	}
	return label, content
}

type ended struct{ err error }

func (e ended) Read([]byte) (int, error) { return 0, e.err }

// isStream is true of standard input and of pipes, whose names are not their content's.
func isStream(r io.Reader) bool {
	file, ok := r.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return file == os.Stdin || err != nil || !info.Mode().IsRegular()
}
