package httpapi

import (
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

// spoolRoom is for the spools of all requests at once.
const spoolRoom = 2 * schemas.MaxBlobBytes

// spool keeps large parts in a temporary file, until the JSON has said which run they are for.
type spool struct {
	file *os.File
	size int64
}

// setAside moves the rest of a part to the spool, and returns a reader of that.
func (b *body) setAside(part io.Reader) (_ io.Reader, err error) {
	s := &b.spool
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "stagebell-parts-"); err != nil {
			return nil, cannotSpool(err)
		}
		_ = os.Remove(s.file.Name()) // so that a crash leaves nothing; Windows allows it only later
		b.releases = append(b.releases, func() {
			s.file.Close()
			_ = os.Remove(s.file.Name())
		})
	}
	for from := s.size; ; {
		n, errCopy := io.CopyN(s.file, part, schemas.PartBytes)
		release, errRoom := b.door.spools.Take(n)
		b.releases, s.size = append(b.releases, release), s.size+n
		_, unwritten := errors.AsType[*os.PathError](errCopy)
		switch {
		case unwritten:
			return nil, cannotSpool(errCopy)
		case errRoom != nil:
			return nil, errRoom
		case s.size > schemas.MaxBlobBytes:
			return nil, web.Errorf(http.StatusRequestEntityTooLarge, "the parts before %s are larger than the limit of %d GiB: send it first", jsonPart, schemas.MaxBlobBytes>>30)
		case errCopy == io.EOF: //nolint:errorlint // a body that is cut short gives one that wraps it
			return io.NewSectionReader(s.file, from, s.size-from), nil
		case errCopy != nil:
			return nil, unreadable(errCopy)
		}
	}
}

func cannotSpool(err error) error {
	return web.Errorf(http.StatusServiceUnavailable, "a large part cannot be set aside (%v): send the part %s first", err, jsonPart)
}
