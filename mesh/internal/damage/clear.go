package damage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Clear removes what is worthless: a stream whose making was cut short, or a damaged work queue. Both are made anew.
// It also undoes each update of a stream's settings that was cut short.
func (r *Report) Clear() (err error) {
	for _, dir := range r.halfUpdated {
		err = errors.Join(err, undoUpdate(dir))
	}
	for _, dir := range r.worthless {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}

// SetAside copies each damaged file to the same path under another folder, and then removes those with which the
// server could not go on. The server itself cuts any other at its first bad message.
func (r *Report) SetAside(to string) error {
	var kept []string
	for _, p := range r.Problems {
		kept = append(append(kept, p.Path), p.remove...)
	}
	slices.Sort(kept)
	for _, path := range slices.Compact(kept) {
		name, err := filepath.Rel(r.dir, path)
		if err == nil {
			err = copyFile(path, filepath.Join(to, name))
		}
		if err != nil {
			return err
		}
	}
	for _, p := range r.Problems {
		for _, path := range p.remove {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// copyFile passes over what is missing or a folder, and copies as much as the disk still gives.
func copyFile(from, to string) error {
	if info, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(target, source); errors.Is(err, syscall.EIO) {
		err = nil
	}
	return errors.Join(err, target.Sync(), target.Close())
}
