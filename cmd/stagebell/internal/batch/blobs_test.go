package batch

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

func TestABlobsCellIsAPathInsideTheFolder(t *testing.T) {
	outer := t.TempDir()
	folder := filepath.Join(outer, "rows")
	write := func(path, content string) {
		t.Helper()
		path = filepath.Join(folder, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	callee := &compiled.Callee{Name: "m", Machine: &compiled.Machine{
		Fields: []*compiled.Field{{Field: schemas.Field{Name: "scan", Type: schemas.TypeBlob}, Input: true}},
	}}
	read := func(cell string) (first row) {
		t.Helper()
		f, err := Open(strings.NewReader("scan\n"+cell), Reading{Callee: callee, Format: CSV, Folder: folder})
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		for r, err := range f.rows("") {
			if first = r; err != nil {
				t.Fatal(err)
			}
		}
		return first
	}
	content := func(r row) (string, error) {
		start, done, err := r.opened()
		defer done()
		if err != nil {
			return "", err
		}
		data, err := io.ReadAll(start.Files["scan"])
		return string(data), err
	}
	write("in/a.png", "\xffone")
	write("copy.png", "\xffone")
	write("empty.png", "")
	write("../secret", "secret")

	first := read("in/a.png")
	for _, cell := range []string{"./in/a.png", `in\a.png`, `" in/a.png "`, filepath.Join(folder, "in/a.png"), "copy.png"} {
		r := read(cell)
		if got, err := content(r); r.fault != nil || r.start.ID != first.start.ID || got != "\xffone" || err != nil {
			t.Errorf("%s: got %s with %q, %v, %v", cell, r.start.ID, got, r.fault, err)
		}
	}
	faults := map[string]string{
		"../secret": "outside", filepath.Join(outer, "secret"): "outside", "b.png": "no such file", "in": "not a plain file", "empty.png": "is empty",
	}
	if os.Symlink("../secret", filepath.Join(folder, "link")) == nil {
		faults["link"] = "escapes"
	}
	for cell, want := range faults {
		if fault := read(cell).fault; fault == nil || !strings.Contains(fault.Error(), want) || !strings.Contains(fault.Error(), "field scan") {
			t.Errorf("%s: got %v, want %q", cell, fault, want)
		}
	}

	write("in/a.png", "\xfftwo")
	if read("in/a.png").start.ID == first.start.ID {
		t.Error("another content has the same id")
	}
	if _, err := content(first); schemas.CodeOf(err) != schemas.CodeInvalid {
		t.Errorf("a file that has changed since its id was made gives %v", err)
	}
}
