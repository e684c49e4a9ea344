package gateway

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/gateway/internal/inert"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

const pdfType = "application/pdf"

// embeddedTypes are those that a page has the browser show.
var embeddedTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/svg+xml", pdfType}

// raw serves a whole value as a download or, with "as", as an image or a PDF. With "ref" it must still be that blob.
func (s *site) raw(w http.ResponseWriter, r *http.Request) {
	content, size, name, err := s.open(r)
	switch kind := r.FormValue("as"); {
	case err != nil:
		s.respond(w, r, nil, err)
	case kind == pdfType && size <= pictureBytes:
		showPDF(w, name, content)
	case kind != pdfType && slices.Contains(embeddedTypes, kind):
		web.Embed(w, name, kind, size, content)
	default:
		web.Download(w, name, size, content)
	}
}

// showPDF replies to a frame, so it says there why it does not.
func showPDF(w http.ResponseWriter, name string, content io.Reader) {
	pdf, err := io.ReadAll(content)
	why := "This PDF is not shown here, since it has a script, or parts that cannot be checked for one. Download it to read it."
	if err != nil {
		why = "This PDF cannot be loaded: " + err.Error()
	} else if inert.PDF(pdf) {
		web.Embed(w, name, pdfType, int64(len(pdf)), bytes.NewReader(pdf))
		return
	}
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'self'")
	http.Error(w, why, http.StatusUnprocessableEntity)
}

func (s *site) open(r *http.Request) (content io.Reader, size int64, name string, err error) {
	ctx, id, key := r.Context(), r.PathValue("run"), r.PathValue("key")
	run, err := s.c.Peek(ctx, id)
	if err != nil {
		return nil, 0, "", err
	}
	held, ok := shown.Find(run, key)
	blob, isBlob := refs.Blob(held)
	if !ok || cmp.Or(r.FormValue("ref"), blob.Ref) != blob.Ref {
		return nil, 0, "", protocol.Errorf(schemas.CodeNotFound, "run %s has no such value", id)
	}
	stem := id + "-" + strings.TrimPrefix(key, contextPrefix)
	if name = stem + ".txt"; isBlob {
		name = cmp.Or(blob.Name, stem+".bin")
	}
	if content = s.stream(ctx, id, held); content != nil {
		return content, refs.Size(held), name, nil
	}
	plain, err := s.c.Load(ctx, id, held)
	if _, isText := plain.(string); !isText {
		name = stem + ".json"
	}
	text := codec.Text(plain)
	return strings.NewReader(text), int64(len(text)), name, err
}
