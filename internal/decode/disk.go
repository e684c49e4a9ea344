package decode

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// Kind is what a file in a folder is taken for, by its name.
type Kind int

// The kinds of file.
const (
	Other Kind = iota // no YAML, or hidden
	Definitions
	Tests
)

// KindOf tells a file's kind from the last part of its path.
func KindOf(path string) Kind {
	name := strings.ToLower(filepath.Base(path))
	switch ext := filepath.Ext(name); {
	case ext != ".yaml" && ext != ".yml" || name[0] == '.':
		return Other
	case strings.HasSuffix(name, ".test"+ext):
		return Tests
	}
	return Definitions
}

// Bytes reads a file up to one byte past the limit, which is enough for [Read] to refuse it.
func Bytes(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, schemas.MaxDefinitionBytes+1))
}

// Unreadable words an error for a finding, which has the path already.
func Unreadable(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return "cannot read it: " + pathErr.Err.Error()
	}
	return err.Error()
}

// Identity is the same for every path that leads to one file.
func Identity(name string) string {
	if abs, err := filepath.Abs(name); err == nil {
		name = abs
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}
