package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAWriteThatFailsLeavesTheOldFileAndNoOther(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "kept")
	if err := errors.Join(WriteBytes(path, []byte("first")), WriteBytes(path, []byte("second"))); err != nil {
		t.Fatal(err)
	}
	err := Write(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return io.ErrUnexpectedEOF
	})
	data, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); !errors.Is(err, io.ErrUnexpectedEOF) || string(data) != "second" || len(files) != 1 {
		t.Errorf("got %v, with %q among %v", err, data, files)
	}
}
