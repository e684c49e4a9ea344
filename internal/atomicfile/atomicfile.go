// Package atomicfile replaces a file so that a crash leaves the old one or the new one, whole.
//
// The libraries for this each lack something: renameio a build for Windows, and moby's atomicwriter a way to give up half way.
package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write gives path what fill writes, in a file that only its owner can read. After an error the old file is as it was.
func Write(path string, fill func(io.Writer) error) error {
	dir := filepath.Dir(path)
	next, err := os.CreateTemp(dir, filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	if err := errors.Join(fill(next), next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), path); err != nil {
		return err
	}
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync() // so that the new name outlasts a power cut; Windows and some file systems refuse
		return folder.Close()
	}
	return nil
}

// WriteBytes is [Write] for data that is at hand.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
