// Package starter writes the project that a new user begins with.
package starter

import (
	_ "embed" // for the project's files
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stagebell/stagebell/schemas"
)

// Definition is the name of the project's definition file.
const Definition = "shopping.yaml"

var (
	//go:embed project/shopping.yaml
	definition string
	//go:embed project/shopping.test.yaml
	test string
)

// Write makes the folder if need be, and returns the paths of the files that it put there. It overwrites
// nothing: if one of them exists, or cannot be written, it leaves none.
func Write(dir string) (written []string, err error) {
	for _, file := range []struct{ name, text string }{
		{Definition, definition},
		{"shopping.test.yaml", test},
		{"schemas/definition.schema.json", schemas.DefinitionSchema},
		{"schemas/test.schema.json", schemas.TestSchema},
	} {
		path := filepath.Join(dir, file.name)
		if err := create(path, file.text); err != nil {
			for _, path := range written {
				err = errors.Join(err, os.Remove(path))
			}
			return nil, err
		}
		written = append(written, path)
	}
	return written, nil
}

func create(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already, so nothing was written: name another folder", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
