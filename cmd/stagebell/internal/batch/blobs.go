package batch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// blob is the file that a blob field's cell names. Rows may come from others, so it must lie in the rows' folder.
type blob struct {
	field, folder, path string
	sum                 []byte
}

func (r *Reading) blob(field, cell string) (b blob, err error) {
	b = blob{field: field, path: cell}
	if r.Format != Files { // nobody has typed those
		b.path = strings.TrimSpace(cell)
	}
	if b.folder, err = filepath.Abs(r.Folder); err != nil {
		return b, err
	}
	if filepath.IsAbs(b.path) {
		if inside, err := filepath.Rel(b.folder, b.path); err == nil && filepath.IsLocal(inside) {
			b.path = inside
		}
	}
	if _, err := os.Lstat(filepath.Join(b.folder, b.path)); err != nil {
		b.path = strings.ReplaceAll(b.path, `\`, "/") // the rows may have been written on Windows
	}
	file, err := b.open()
	if err != nil {
		return b, err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	b.sum = sum.Sum(nil)
	return b, b.explain(err)
}

func (b blob) open() (*os.File, error) {
	if !filepath.IsLocal(b.path) {
		return nil, b.explain(fmt.Errorf("it is outside %s", b.folder))
	}
	root, err := os.OpenRoot(b.folder)
	if err != nil {
		return nil, b.explain(err)
	}
	defer root.Close()
	info, err := root.Stat(b.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("there is no such file in %s", b.folder)
	case err != nil:
	case !info.Mode().IsRegular():
		err = errors.New("it is not a plain file")
	case info.Size() == 0:
		err = errors.New("the file is empty")
	case info.Size() > schemas.MaxBlobBytes:
		err = schemas.ErrBlobTooLarge
	}
	if err != nil {
		return nil, b.explain(err)
	}
	file, err := root.Open(b.path)
	return file, b.explain(err)
}

// explain gives an error the code of a row's fault.
func (b blob) explain(err error) error {
	if err == nil {
		return nil
	}
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	return protocol.Errorf(schemas.CodeInvalid, "field %s is a blob, so %q is taken as a path: %v", b.field, cut(b.path), err)
}

// opened returns a row's start with its files, which are open until done is called.
func (r *row) opened() (start client.Start, done func(), err error) {
	start = r.start
	start.Files = map[string]io.Reader{}
	var files []*os.File
	done = func() {
		for _, file := range files {
			_ = file.Close() // it was only read
		}
	}
	for _, b := range r.blobs {
		file, err := b.open()
		if err != nil {
			return start, done, err
		}
		files = append(files, file)
		start.Files[b.field] = upload.Labelled{Reader: &unchanged{b, file, sha256.New()}, Label: protocol.Label{Name: b.path}}
	}
	return start, done, nil
}

// unchanged fails at the end of a file that is no longer what the run's id was made from.
type unchanged struct {
	blob
	file *os.File
	read hash.Hash
}

func (u *unchanged) Read(p []byte) (int, error) {
	n, err := u.file.Read(p)
	u.read.Write(p[:n])
	if !errors.Is(err, io.EOF) {
		return n, u.explain(err)
	}
	var changed error
	if !bytes.Equal(u.read.Sum(nil), u.sum) {
		changed = errors.New("the file has changed while the batch was reading it: run the batch again")
	}
	return n, cmp.Or(u.explain(changed), io.EOF)
}
