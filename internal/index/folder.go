package index

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
)

// folder is a database's files, which one process at a time may use.
type folder struct {
	path string
	lock *flock.Flock
}

// claim takes the first of a namespace's databases that is free, since coordinators on one host may be given
// the same folder.
func claim(dir, namespace string) (*folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for n := 1; ; n++ {
		path := filepath.Join(dir, fmt.Sprintf("%s.%d", namespace, n))
		f := &folder{path, flock.New(path + ".lock")}
		if free, err := f.lock.TryLock(); err != nil {
			return nil, err
		} else if free {
			return f, nil
		}
	}
}

// open connects to the database. One that is damaged, or of another version, is begun anew. A temporary one has a nil folder.
func (f *folder) open(connect func() error, disconnect func()) error {
	if f == nil {
		return connect()
	}
	if err := f.touch(); err != nil {
		return err
	}
	if connect() == nil {
		return nil
	}
	disconnect()
	if err := f.clear(); err != nil {
		return err
	}
	return connect()
}

func (f *folder) database() string { return f.path + ".db" }

// uri has SQLite keep its locks in memory where it can, since no other process has the files. Taking them from the
// system was half of a lookup.
func (f *folder) uri() string {
	if runtime.GOOS == "windows" {
		return f.database()
	}
	return "file:" + url.PathEscape(f.database()) + "?vfs=unix-excl"
}

// touch makes the database private, as SQLite then makes the files beside it.
func (f *folder) touch() error {
	file, err := os.OpenFile(f.database(), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (f *folder) clear() error {
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err := os.RemoveAll(f.database() + suffix); err != nil {
			return err
		}
	}
	return f.touch()
}

func (f *folder) release() {
	if f != nil {
		_ = f.lock.Unlock() // the end of the process does it too
	}
}
